// Values as people read them. Times are in the browser's zone.

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const two = (part: number) => String(part).padStart(2, "0");

export const number = (value: number) => numbers.format(value);
export const counted = (count: number, noun: string) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const bytes = (count: number) =>
  count < 1e3 ? `${count} B` : count < 1e6 ? `${number(count / 1e3)} kB` : `${number(count / 1e6)} MB`;
/** With a capital, unless it begins with a URL. */
export const sentence = (text: string) => text.replace(/^.(?![\w+]*:\/\/)/, (first) => first.toUpperCase());
export const words = (name: string) => sentence(name.replaceAll("_", " "));

export function timeOfDay(time: string | number) {
  const date = new Date(time);
  return `${two(date.getHours())}:${two(date.getMinutes())}:${two(date.getSeconds())}`;
}

export function dateTime(time: string | number) {
  const date = new Date(time);
  return `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())} ${timeOfDay(time)}`;
}

export function duration(ms: number) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 90) return `${seconds} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} d`;
}

/** What an `<input type="datetime-local">` holds, as an instant, and back. */
export const instant = (local?: string) => (local ? new Date(local).toISOString() : undefined);
export const local = (time?: string) => (time ? dateTime(time).replace(" ", "T") : "");

/** Any value of a row, in full. */
export function text(value: unknown): string {
  if (value === null || value === undefined) return "";
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** The same for a glance: fractions are rounded and instants are local. */
export function brief(value: unknown): string {
  if (typeof value === "number" && Math.abs(value) > 0.001) return String(Number(value.toFixed(5)));
  const isInstant = typeof value === "string" && /^\d{4}-\d\d-\d\dT[\d:.]+Z$/.test(value) && !isNaN(Date.parse(value));
  return isInstant ? dateTime(value) : text(value);
}

export function groupBy<T>(items: T[], keyOf: (item: T) => string) {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export const byName = new Intl.Collator("en", { numeric: true }).compare;
