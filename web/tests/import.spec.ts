import { expect } from "@playwright/test";
import { click, file, region, test } from "./server";

test("a column of numbers with a bad value is pointed out, and can stay a number", async ({ page, server }) => {
  // The preview shows the bad speed, but ends before the bad load.
  const rows = [...Array(30).keys()].map(
    (at) => `t${at},0${at},${at === 2 ? "fast" : at + 0.5},${at === 27 ? "full" : at},2026-03-02T08:00:00Z`,
  );
  await server.open(page, "/import");
  await page.getByLabel("File").setInputFiles(file("Truck.csv", ["id,zip,speed,load,time", ...rows].join("\n")));
  await expect(region(page, "Preview").getByRole("status")).toContainText([
    "speed has numbers, but also “fast”, so it is read as text",
    "load begins with 20 numbers",
  ]);
  await expect(page.getByRole("checkbox")).toHaveCount(2);

  await page.getByLabel("Make speed a number").check();
  await click(page, "Import 30 events");
  await expect(region(page, "Outcome")).toContainText(/29 events imported.*1 rejected/);
  await expect(region(page, "Outcome").getByRole("row", { name: /^4 / })).toContainText("fast");
  expect(await server.query("select zip, speed, load from Truck where id = 't1'")).toEqual([
    { zip: "01", speed: 1.5, load: "1" },
  ]);
  const { items } = await server.call<{ items: { time: string }[] }>("GET", "/events?type=Truck&limit=1");
  expect(items[0]?.time).toMatch(/^2026-03-02T08:00:00/);
});
