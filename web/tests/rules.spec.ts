import { expect } from "@playwright/test";
import { click, confirm, region, test, writeEpl } from "./server";

const TYPES = "create schema Gps(bus string, speed double); create schema Pace(bus string, mean double);";
const rule = (limit: number) => `@name('fast') select bus, speed from Gps#length(10) where speed > ${limit};`;
const RIDES = [45, 55, 70, 90].map((speed, at) => ({ bus: `b${at}`, speed }));

test.beforeEach(({ server }) => server.deploy("types", TYPES));

test("a rule is edited, back-tested, traced, deployed and rolled back", async ({ page, server }) => {
  await server.deploy("speed", rule(80));
  await server.publish("Gps", RIDES);
  await server.open(page, "/rules/module/speed");
  await writeEpl(page, rule(50));
  await page.reload();
  await expect(page.getByLabel("EPL")).toHaveText(rule(50));

  await click(page, "Back-test");
  await click(page, "Run the back-test");
  await expect(region(page, "Tools").getByRole("status")).toHaveText("4 events played: 2 gained, 0 lost");
  await expect(page.getByRole("img", { name: "Alerts gained and lost" })).toBeVisible();
  await expect(page.getByRole("row", { name: /gained.*bus/ })).toContainText(["bus b1 speed 55", "bus b2 speed 70"]);

  await click(page, "Trace");
  await page.getByLabel("Vehicle or other key").fill("b0");
  await click(page, "Run the trace");
  await expect(region(page, "Tools").getByRole("table")).toContainText("speed > 50");

  await click(page, "Deploy…");
  await expect(page.getByRole("dialog").getByRole("row", { name: "speed/fast" })).toContainText("kept");
  const changes = page.getByLabel("Changes to the text").locator(".good, .bad");
  await expect(changes).toHaveText([`-${rule(80)}`, `+${rule(50)}`]);
  await confirm(page, "Deploy");
  await click(page, "Matches");
  await expect(page.getByText("Waiting for matches")).toBeVisible();
  await server.publish("Gps", [{ bus: "b9", speed: 51 }]);
  await expect(region(page, "Tools")).toContainText("bus b9 speed 51");

  await click(page, "Versions");
  await expect(page.getByLabel("Changes in version 2")).toContainText(`+${rule(50)}`);
  await click(page, "Roll back");
  await expect(changes).toHaveText([`-${rule(50)}`, `+${rule(80)}`]);
  await confirm(page, "Roll back");
  await expect(page.getByLabel("EPL")).toHaveText(rule(80));
});

test("the form writes an aggregation rule, which the network then shows", async ({ page, server }) => {
  await server.open(page, "/rules");
  await click(page, "New aggregation rule");
  await page.getByLabel("Name").fill("pace");
  await page.getByLabel("From events of").selectOption("Gps");
  await page.getByLabel("Into events of").selectOption("Pace");
  await page.getByLabel("For each").selectOption("bus");
  await page.getByLabel("Window").selectOption("time");
  await page.getByLabel("Period").fill("1 hour");
  await page.getByLabel("Value of mean").fill("avg(speed)");
  await confirm(page, "Open in the editor");
  await click(page, "Deploy…");
  await confirm(page, "Deploy");
  await server.publish(
    "Gps",
    [10, 20].map((speed) => ({ bus: "b1", speed })),
  );
  expect(await server.query("select * from Pace")).toEqual([10, 15].map((mean) => ({ bus: "b1", mean })));

  await page.goto(`${server.url}/network?module=pace`);
  await expect(region(page, "Graph").locator("a b")).toHaveText(["pace", "Gps", "Pace"]);
  // Two events in the window, and one group.
  await expect(page.getByTitle("pace (statement)")).toContainText("3 rows");
});

test("a threshold is set in the form", async ({ page, server }) => {
  await server.deploy(
    "limits",
    "// On open roads.\ncreate variable double limit_kmh = 80;\ncreate variable double seen = 0;\non Gps set seen = speed;",
  );
  await server.open(page, "/rules/thresholds");
  await expect(region(page, "limits")).toHaveText(/^limitsLimit kmh(Set)?On open roads\.$/);
  await page.getByLabel("Limit kmh").fill("60,5");
  await click(page, "Set");
  await expect(page.getByRole("alert")).toContainText("Write a number");
  await page.getByLabel("Limit kmh").fill("60.5");
  await click(page, "Set");
  await expect.poll(() => server.query("select limit_kmh")).toEqual([{ limit_kmh: 60.5 }]);
});
