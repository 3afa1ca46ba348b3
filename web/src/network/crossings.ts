// Links and segments, as the two ways in which a channel's events enter and leave the server.

import { useAll, useMe } from "../api/hooks";
import type { Channel, Health, Link, Segment } from "../api/types";

export type Crossing = {
  id: string;
  kind: "link" | "segment";
  name: string;
  health: Health;
  /** The channels that come in over it, and those that go out. */
  comes: string[];
  goes: string[];
  received: number;
  /** What only a link has. */
  link?: Link;
};

const routed = (routing: Link["incoming"]) => Object.keys(routing).filter((channel) => routing[channel]?.length);

/** None, unless the user is an admin. */
export function useCrossings(everyMs: number) {
  const enabled = useMe().has("admin");
  const links = useAll<Link>("/links", { everyMs, enabled });
  const segments = useAll<Segment>("/segments", { everyMs, enabled });
  const channels = useAll<Channel>("/channels", { everyMs: 10_000, enabled: Boolean(segments.data?.length) });
  const unless = (flow: string, names: string[]) =>
    (channels.data ?? [])
      .filter(({ name, definition }) => names.includes(name) && definition.flow !== flow)
      .map(({ name }) => name);
  const ofLink = (link: Link): Crossing => ({
    id: `link:${link.name}`,
    kind: "link",
    name: link.name,
    health: link.health,
    comes: routed(link.incoming),
    goes: routed(link.outgoing),
    received: link.received,
    link,
  });
  const ofSegment = ({ name, health, channels }: Segment): Crossing => ({
    id: `segment:${name}`,
    kind: "segment",
    name,
    health,
    comes: unless("out", channels),
    goes: unless("in", channels),
    received: health.messages,
  });
  return [...(links.data ?? []).map(ofLink), ...(segments.data ?? []).map(ofSegment)];
}
