import { expect } from "@playwright/test";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { click, confirm, region, test, visit } from "./server";

test("a folder is tested, added, edited, paused, seen in the network and removed", async ({ page, server }, info) => {
  const folder = info.outputPath("inbox");
  const drop = (name: string, rows: string) => writeFileSync(join(folder, name), `bus,km/h\n${rows}\n`);
  const buses = () => server.query("select bus, speed from Gps");
  await server.deploy("speed", "create schema Gps(bus string, speed double); @name('fast') select * from Gps;");
  await server.open(page, "/live");
  await visit(page, "Connectors");
  await expect(page.getByText("No connectors")).toBeVisible();

  const dialog = page.getByRole("dialog");
  await click(page, "New source");
  await dialog.getByLabel("Name").fill("depot");
  await dialog.getByLabel("Kind").selectOption("folder");
  await dialog.getByLabel("Folder on the server").fill(folder);
  await dialog.getByLabel("Files", { exact: true }).fill("monday*");
  await dialog.getByLabel("Events of the type").selectOption("Gps");
  await dialog.getByText("More settings").click();
  await dialog.getByLabel("Attributes from columns").fill("speed=km/h");
  await click(dialog, "Test the connection");
  await expect(dialog.getByRole("alert")).toContainText("Cannot read the folder");
  mkdirSync(folder, { recursive: true });
  drop("monday.csv", "b1,40\nb2,fast");
  drop("tuesday.csv", "b3,60");
  await click(dialog, "Test the connection");
  await expect(dialog.getByRole("status")).toBeVisible();
  await confirm(page, "Save");
  const row = page.getByRole("row", { name: "depot" });
  await expect(row).toContainText(/connected.*1 refused/);
  expect(await buses()).toEqual([{ bus: "b1", speed: 40 }]);

  await click(page, "Pause");
  await expect(row).toContainText("paused");
  await click(page, "Edit");
  await dialog.getByLabel("Files", { exact: true }).clear();
  await confirm(page, "Save");
  await click(page, "Resume");
  await expect.poll(buses).toEqual([
    { bus: "b1", speed: 40 },
    { bus: "b3", speed: 60 },
  ]);

  await visit(page, "Network");
  await expect(region(page, "Graph").locator("a b")).toHaveText(["Published", "speed", "depot"]);
  await expect(page.locator(".edge")).toHaveCount(2);
  await page.getByTitle("depot (source)").click();
  await click(region(page, "Connector"), "Remove");
  await confirm(page, "Remove");
  await expect(page.getByText("No connectors")).toBeVisible();
});
