import { expect } from "@playwright/test";
import { readFileSync } from "node:fs";
import { click, confirm, pack, region, test, visit } from "./server";

const MARKUP = `<img src=x onerror="alert(1)"><b>bold</b>`;
const problem = (summary: string) => ({
  kind: "stalled",
  subject: "b'7",
  severity: 2,
  summary,
  latitude: 52.5,
  longitude: 13.4,
  evidence: { note: summary },
});
const INCIDENTS = readFileSync(pack("incidents/incidents.epl"), "utf8");

test("an incident is acknowledged, assigned and snoozed", async ({ page, server }) => {
  await server.deploy("incidents", INCIDENTS);
  await server.open(page, "/");
  await expect(page.getByText("All quiet")).toBeVisible();
  await server.publish("Problem", [problem("Bus 7 has not moved")]);
  const incidents = region(page, "Incidents");
  await incidents.getByRole("button", { name: "Bus 7 has not moved" }).click();
  await expect(incidents.getByRole("definition")).toHaveText("Bus 7 has not moved");

  await click(incidents, "Acknowledge");
  await expect(incidents).toContainText("Taken by admin");
  expect(await server.query("select state, owner from Incident")).toEqual([{ state: "acknowledged", owner: "admin" }]);
  await click(incidents, "Assign");
  await page.getByLabel("Owner").fill("depot");
  await confirm(page, "Assign");
  await expect(incidents).toContainText("Taken by depot");
  await click(incidents, "Snooze");
  await confirm(page, "Snooze");
  await expect(incidents).toContainText("Snoozed until");
});

test("markup in an event stays text", async ({ page, server }) => {
  await server.deploy("incidents", INCIDENTS);
  await server.call("POST", "/subscriptions", { statement: "incident", delivery: { kind: "inbox" } });
  await server.publish("Problem", [problem(MARKUP)]);
  const isText = async (selector: string) => {
    await expect(page.locator(selector).first()).toContainText(MARKUP);
    await expect(page.locator("main img, main b:text-is('bold')")).toHaveCount(0);
  };
  await server.open(page, "/live");
  await isText(".incidents");
  await page.getByLabel("Map", { exact: true }).hover();
  await isText(".tip");
  await visit(page, "Notifications");
  await isText("tbody");
  await page.goto(`${server.url}/events?type=Problem`);
  await page.getByRole("row", { name: "stalled" }).click();
  await isText("tbody");
  await isText(".detail");
});

test("a lost connection is shown, and heals without a gap", async ({ page, server }) => {
  await server.deploy("counting", "create schema Count(n long); @name('counts') select n from Count;");
  await server.open(page, "/live");
  await click(page, "Pin a statement");
  await page.getByLabel("Statement", { exact: true }).selectOption("counting/counts");
  await confirm(page, "Pin");
  await expect.poll(async () => (await server.call<{ items: [] }>("GET", "/subscriptions")).items.length).toBe(1);
  const numbers = region(page, "counts").locator("td.number");
  await server.publish("Count", [{ n: 1 }]);
  await expect(numbers).toHaveText(["1"]);

  await server.stop();
  await page.context().setOffline(true);
  await expect(page.getByText("The connection to the server is lost")).toBeVisible();
  await server.start();
  await server.call("POST", "/events?type=Count", '{"n":2}\n{"n":9007199254740993}');
  await page.context().setOffline(false);
  await expect(numbers).toHaveText(["9007199254740993", "2", "1"]);
  await expect(page.getByText("The connection to the server is lost")).toBeHidden();
});

test("the pins of a grouped statement keep its keys apart", async ({ page, server }) => {
  await server.deploy(
    "riders",
    `create schema Tap(stop string, gate int, riders int);
     @name('riders') select t.stop as place, gate, sum(riders) as total // Not group by riders.
     from Tap t group by t.stop, gate having sum(riders) > 0;`,
  );
  await server.open(page, "/live");
  for (const view of ["Number", "Chart"]) {
    await click(page, "Pin a statement");
    await click(page, view);
    await confirm(page, "Pin");
  }
  await expect.poll(async () => (await server.call<{ items: [] }>("GET", "/subscriptions")).items.length).toBe(2);
  await server.publish("Tap", [
    { stop: "Zoo", gate: 1, riders: 5 },
    { stop: "Port", gate: 1, riders: 2 },
    { stop: "Zoo", gate: 2, riders: 1 },
    { stop: "Zoo", gate: 1, riders: 4 },
  ]);
  const keys = ["Port · 1", "Zoo · 1", "Zoo · 2"];
  await expect(page.getByRole("term")).toHaveText(keys);
  await expect(page.getByRole("definition")).toHaveText(["2", "9", "1"]);
  await expect(page.locator(".u-label")).toHaveText(keys);
});

test("no label on the map covers another, or a stop", async ({ page, server }) => {
  await server.deploy(
    "stops",
    `create table gtfs_stops(stop_id string primary key, stop_name string, stop_lat double, stop_lon double);
     create schema Stop(stop_id string, stop_name string, stop_lat double, stop_lon double);
     insert into gtfs_stops select * from Stop;`,
  );
  await server.publish(
    "Stop",
    [...Array(30).keys()].map((at) => ({ stop_id: `Station ${at}`, stop_lat: 52.5, stop_lon: 13 + at / 100 })),
  );
  await server.open(page, "/admin");
  // A canvas has no elements, so what is drawn on it is noted.
  const drawn = await page.evaluateHandle(() => {
    type Box = { left: number; right: number; top: number; bottom: number };
    const [drawn, pen] = [{ labels: [] as Box[], stops: [] as Box[] }, CanvasRenderingContext2D.prototype];
    pen.reset = function () {
      Object.assign(drawn, { labels: [], stops: [] });
      this.resetTransform();
    };
    pen.arc = (x, y, radius) =>
      drawn.stops.push({ left: x - radius, right: x + radius, top: y - radius, bottom: y + radius });
    pen.fillText = function (text, x, y) {
      const ink = this.measureText(text);
      drawn.labels.push({
        left: x - ink.actualBoundingBoxLeft,
        right: x + ink.actualBoundingBoxRight,
        top: y - ink.actualBoundingBoxAscent,
        bottom: y + ink.actualBoundingBoxDescent,
      });
    };
    return drawn;
  });
  await visit(page, "Live");
  await expect.poll(() => drawn.evaluate(({ labels }) => labels.length)).toBeGreaterThan(8);
  const { labels, stops } = await drawn.jsonValue();
  const covering = labels.filter((a) =>
    [...labels, ...stops].some(
      (b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom,
    ),
  );
  expect([stops.length, covering]).toEqual([30, []]);
});
