import { expect } from "@playwright/test";
import { PASSWORD, Server, logIn, region, test as base, visit } from "./server";

const test = base.extend<{ bus: Server }>({
  bus: async ({ server }, run) => {
    const bus = new Server();
    await server.call("PUT", "/users/bus-17", { roles: ["link"] });
    const { token } = await server.call<{ token: string }>("POST", "/tokens", { user: "bus-17", name: "link" });
    await bus.start(`zone = "de/berlin/bus-17"\n[links.depot]\nurl = "${server.url}"\ntoken = "${token}"`);
    await run(bus);
    await bus.remove();
  },
});

test("the network shows an admin a link's routes, traffic and failure", async ({ page, server, bus }) => {
  await bus.call("PUT", "/channels/Reefer", { attributes: [{ name: "temp", type: "double" }] });
  await bus.call("PUT", "/channels/Reefer/offers/sensor", { filters: ["temp < 50"] });
  await server.call("PUT", "/channels/Order", { attributes: [{ name: "stop", type: "string" }] });
  await server.deploy("orders", "create schema Call(stop string); insert into `Order` select stop from Call;");
  await bus.call("PUT", "/channels/Order", { attributes: [{ name: "stop", type: "string" }] });
  await bus.call("POST", "/subscriptions", { channel: "Order", filters: ["stop = '<b>Zoo</b>'"] });
  await server.open(page, "/network?link=link:bus-17");
  const [graph, routes] = [region(page, "Graph"), region(page, "Link")];
  await expect(routes).toContainText(/Reefer\s*Offered\s*temp < 50.0\s*Incoming\s*none/);
  await expect(routes).toContainText("Outgoingstop = '<b>Zoo</b>'");

  await server.call("POST", "/subscriptions", { channel: "Reefer", filters: ["temp > 8"] });
  expect(await bus.call("GET", "/channels/Reefer/offers/sensor?until=true")).toMatchObject({ wanted: true });
  await bus.publish("Reefer", [{ temp: 4 }, { temp: 9 }, { temp: 12 }]);
  await server.publish("Call", [{ stop: "<b>Zoo</b>" }, { stop: "Mitte" }]);
  await expect(routes).toContainText(/Incoming\s*temp > 8.0/);
  const cells = region(page, "Links").getByRole("cell");
  const row = ["bus-17", "connected", "de/berlin/bus-17", "1", "In: Reefer · Out: Order", "1", "2", "0"];
  await expect(cells).toHaveText(row);
  await expect(graph.locator("a b")).toHaveText(["Published", "orders", "Order", "Reefer", "temp > 8", "bus-17"]);
  await expect(page.locator(".edge")).toHaveCount(5);
  await expect(graph.getByRole("link", { name: "Received" })).toContainText(/\d\/s/);

  await bus.stop();
  await expect(routes.getByRole("alert")).toBeVisible();
  await server.publish("Call", [{ stop: "<b>Zoo</b>" }]);
  await expect(page.getByTitle("bus-17 (link)")).toContainText("failing · 1 waiting");

  await visit(page, "Notifications");
  await page.getByRole("link", { name: "Subscriptions" }).click();
  await expect(region(page, "Subscriptions").getByRole("row")).toHaveText([/Name/, /Reefer where temp > 8.*active/]);

  await server.call("PUT", "/users/ben", { password: PASSWORD, roles: ["consumer"] });
  await page.context().clearCookies();
  const asked: string[] = [];
  await page.goto(`${server.url}/network`);
  page.on("request", (request) => asked.push(request.url()));
  await logIn(page, "ben");
  await expect(graph.locator("a b")).toHaveText(["Published", "orders", "Order", "Reefer"]);
  await expect(region(page, "Links")).toBeHidden();
  expect(asked.filter((url) => /\/(links|segments)\b/.test(url))).toEqual([]);
});
