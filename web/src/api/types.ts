// What the API sends, as far as the console reads it. /openapi.json has the whole.

export type Row = Record<string, unknown>;
export type Page<T> = { items: T[]; next: string | null };
export type Attribute = { name: string; type?: string; attributes?: Attribute[] };
export type Answer<T = Row> = { rows: T[]; columns: Attribute[] };
export type Place = { start: number; end: number; line: number; column: number };
export type Warning = { detail: string; help?: string | null; span: Place };

export const ROLES = ["admin", "author", "publisher", "consumer", "monitor", "link"] as const;
export type Role = (typeof ROLES)[number];
export type Rights = {
  roles: Role[];
  email?: string | null;
  condition?: string | null;
  read?: string[] | null;
  publish?: string[] | null;
  exempt?: string[];
  disabled?: boolean;
};
export type User = Rights & { name: string; created: string; has_password: boolean };
export type Token = {
  id: string;
  name: string;
  user: string;
  created: string;
  expires: string | null;
  session: boolean;
};
export type Audited = { time: string; user: string; action: string; subject: string; detail: string };
export type Clock = { clock: "wall" | "event"; time: string | null };

export type EventType = {
  name: string;
  kind: "stream" | "window" | "table";
  attributes: Attribute[];
  epl: string;
  module: string | null;
  advertised_by: string | null;
  settings: Row;
  counts: { accepted: number; late: number; refused: number } | null;
};
export type StoredEvent = { id: string; type: string; time: string; origin: string; row: Row };
export type Refusal = { line: number; code: string; reason: string; type?: string | null };
export type Refused = Refusal & { time: string; user: string; record?: unknown };
export type Published = { accepted: number; late: number; refused: Refusal[]; warnings: string[]; repeated: boolean };
export type Preview = {
  format: string;
  types: { name: string; exists: boolean; attributes: Attribute[]; epl: string }[];
  events: { type: string; time: string | null; row: Row }[];
  records: number;
  unreadable: number;
  errors: string[];
  warnings: string[];
};

export type Module = {
  name: string;
  version: number;
  author: string;
  time: string;
  paused: boolean;
  from_folder: boolean;
  epl: string;
};
export type Version = { version: number; author: string; time: string; comment?: string | null; epl: string };
export type Kept = { module: string; name: string; outcome: string; detail: string; subscribers: number };
export type Deployed = { version: number; changed: boolean; statements: Kept[]; warnings: Warning[] };
export type Statement = {
  module: string;
  name: string;
  named: boolean;
  columns: Attribute[] | null;
  inside: {
    epl: string;
    span: Place;
    reads: string[];
    writes: string[];
    events_in: number;
    rows_out: number;
    time_ns: number;
    state_rows: number;
    faults: { count: number; last: string; suspended: boolean } | null;
  } | null;
};
export type Alert = { statement: string; time: string; row: Row };
export type Backtest = {
  id: string;
  status: "running" | "done" | "cancelled" | "failed";
  progress: number;
  events: number;
  error?: string | null;
  added: Alert[];
  lost: Alert[];
  statements: Record<string, { live: number; draft: number; added: number; lost: number }>;
  timeline: { from: string; added: number; lost: number }[];
  trace: { time: string; message: string }[];
};

export type Delivery = {
  kind: "inbox" | "queue" | "webhook" | "email" | "connector" | "jms";
  name?: string;
  url?: string;
  to?: string;
  secret?: string;
};
export type Subscription = {
  id: string;
  name?: string | null;
  user: string;
  statement?: string | null;
  epl?: string | null;
  template?: string | null;
  channel?: string | null;
  filters: string[];
  delivery: Delivery;
  attached: boolean;
  pending: number;
  dead: number;
  oldest?: string | null;
};
export type Message = {
  id: number;
  time: string;
  row: Row;
  removed?: boolean;
  notice?: { kind: string; subject: string; detail: string } | null;
  title?: string;
  read?: boolean;
  attempts?: number;
  error?: string;
};

export type Direction = "source" | "sink";
/** Its further keys are the settings of its kind. */
export type Definition = Row & {
  direction: Direction;
  kind: string;
  paused?: boolean;
  type?: string;
  table?: string;
  read?: Row;
  statement?: string;
  epl?: string;
};
export type Connector = {
  name: string;
  definition: Definition;
  from_file: boolean;
  subscription: string | null;
  health: Health;
};
/** That of a connector, a link or a segment. */
export type Health = {
  state: "connecting" | "connected" | "failing" | "paused";
  since: string;
  error: string | null;
  warning: string | null;
  failures: number;
  messages: number;
  last_message: string | null;
  accepted: number;
  refused: number;
  bytes_sent: number;
  bytes_received: number;
};

export type Channel = { name: string; definition: { flow?: "in" | "out" | "both" } };
/** Conditions by channel. */
type Routing = Record<string, string[]>;
export type Link = {
  name: string;
  settings: { url: string | null };
  health: Health;
  zone: string;
  servers: number;
  offered: Routing;
  incoming: Routing;
  outgoing: Routing;
  sent: number;
  received: number;
  pending: number;
};
export type Segment = { name: string; health: Health; channels: string[] };
