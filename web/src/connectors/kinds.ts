// The kinds of connector and their settings, as docs/server/connectors.md has them.

import type { Direction } from "../api/types";
import { OPTIONS } from "../import/options";

export type Setting = {
  key: string;
  label: string;
  /** An example, or for a choice what it means to choose nothing. */
  example?: string;
  /** One line of text unless it says otherwise. `list` and `pairs` have an item on each line. */
  shape?: "secret" | "number" | "flag" | "code" | "list" | "pairs";
  options?: string[];
  /** `rare` ones are folded away. */
  need?: "required" | "rare";
  /** It is in the table `read`. */
  isReading?: boolean;
};

type Kind = { label: string; source: Setting[]; sink?: Setting[] };

const setting =
  (need?: Setting["need"]) =>
  (key: string, label: string, example?: string, more?: Partial<Setting>): Setting => ({
    key,
    label,
    example,
    need,
    ...more,
  });
const [required, optional, rare] = [setting("required"), setting(), setting("rare")];

const url = (example: string) => required("url", "URL", example);
const every = (usual: string) => optional("every", "Look every", usual);
const topics = (example: string) => required("topics", "Topics, one a line", example, { shape: "list" });
const PASSWORD = optional("password", "Password", "", { shape: "secret" });
const LOGIN = [optional("user", "User"), PASSWORD];
const CA_FILE = rare("ca_file", "CA certificates", "/etc/ssl/ca.pem");
const CLIENT_ID = rare("client_id", "Client id");
const START = rare("start", "Start with", "(first)", { options: ["first", "new"] });
const TABLE = optional("table", "Or replace the table", "Stops");

const MQTT = [
  url("mqtt://localhost:1883"),
  ...LOGIN,
  CA_FILE,
  CLIENT_ID,
  rare("version", "Version", "(find out)", { options: ["5", "3.1.1"] }),
];
const ACTIVEMQ = [
  url("stomp://localhost:61613"),
  ...LOGIN,
  optional("queue", "Queue", "events"),
  optional("topic", "Or topic"),
  CA_FILE,
  rare("virtual_host", "Virtual host"),
];
const NATS = [url("nats://localhost:4222"), ...LOGIN, CA_FILE, rare("token", "Token", "", { shape: "secret" })];
const KAFKA = [url("kafka://localhost:9092"), ...LOGIN, CLIENT_ID];
const POSTGRES = [url("postgres://localhost:5432/fleet"), required("user", "User"), PASSWORD, CA_FILE];

export const KINDS: Partial<Record<string, Kind>> = {
  mqtt: {
    label: "MQTT",
    source: [...MQTT, topics("fleet/#"), rare("session_expiry", "Session expiry", "30d")],
    sink: [...MQTT, required("topic", "Topic", "fleet/alerts"), rare("retain", "Retain", "", { shape: "flag" })],
  },
  activemq: { label: "ActiveMQ", source: [...ACTIVEMQ, CLIENT_ID], sink: ACTIVEMQ },
  nats: {
    label: "NATS",
    source: [
      ...NATS,
      required("stream", "Stream", "FLEET"),
      optional("subject", "Only the subject", "fleet.gps.>"),
      START,
    ],
    sink: [...NATS, required("subject", "Subject", "fleet.alerts")],
  },
  kafka: {
    label: "Kafka",
    source: [...KAFKA, topics("gps"), START],
    sink: [...KAFKA, required("topic", "Topic", "alerts"), optional("key", "Key column")],
  },
  postgres: {
    label: "PostgreSQL",
    source: [...POSTGRES, required("query", "Query", "select * from stops", { shape: "code" }), every("5min"), TABLE],
    sink: [
      ...POSTGRES,
      required("table", "Table", "alerts"),
      rare("id_column", "Id column", "wayside_id"),
      rare("time_column", "Time column"),
    ],
  },
  http: {
    label: "HTTP polling",
    source: [
      url("https://example.org/vehicles.pb"),
      ...LOGIN,
      optional("headers", "Headers, one a line", "x-api-key: …", { shape: "pairs" }),
      every("30s"),
      TABLE,
      CA_FILE,
    ],
  },
  folder: {
    label: "Folder",
    source: [
      required("path", "Folder on the server", "/srv/inbox"),
      optional("pattern", "Files", "*.csv"),
      every("1s"),
      TABLE,
      rare("follow", "Follow growing files as", "(by extension)", { options: ["csv", "lines", "none"] }),
      rare("header_lines", "Header lines", "1", { shape: "number" }),
      rare("settle", "Take a whole file after", "2s"),
      rare("last_line_after", "Take an open line after", "1min"),
    ],
  },
};

const reading = (key: string, label: string, example: string, shape?: "list") =>
  rare(key, label, example, { isReading: true, shape });
const ACCOUNT = rare("account", "With the rights of", "admin");

/** All that the form asks for. `types` and `statements` are those that there are. */
export function settingsOf(kind: string, direction: Direction, types: string[], statements: string[]): Setting[] {
  const own = KINDS[kind]?.[direction] ?? [];
  if (direction === "sink") {
    return [
      ...own,
      optional("statement", "Rows of the statement", "(a query instead)", { options: statements }),
      optional("format", "Format", "(json)", { options: ["json", "jsonl", "csv", "xml", "xlsx", "geojson"] }),
      optional("epl", "Or rows of the query", "select * from Position(speed > 25)", { shape: "code" }),
      ACCOUNT,
      rare("envelope", "Send each row's time, and removed rows", "", { shape: "flag" }),
    ];
  }
  return [
    ...own.filter((one) => one !== TABLE),
    optional("type", "Events of the type", "(as each record says)", { options: types }),
    ...own.filter((one) => one === TABLE),
    optional("format", "Format", "(by the content)", {
      options: ["csv", "json", "xml", "xlsx", "geojson", "gtfs-realtime"],
    }),
    ACCOUNT,
    reading("time", "Time column", "seen"),
    ...Object.entries(OPTIONS).map(([key, [label, example]]) => reading(key, label, example)),
    reading("map", "Attributes from columns, one a line", "speed=km/h", "list"),
  ];
}

export const kindLabel = (kind: string) => KINDS[kind]?.label ?? kind;
