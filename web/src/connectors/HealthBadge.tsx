import type { Health } from "../api/types";
import { Badge } from "../ui/layout";

const TONES = { connecting: "info", connected: "good", failing: "bad", paused: "muted" } as const;

export const HealthBadge = ({ health: { state } }: { health: Health }) => <Badge tone={TONES[state]}>{state}</Badge>;
