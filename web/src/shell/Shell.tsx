// The frame around the pages: navigation, the account, and the state of the connection.

import { useQuery } from "@tanstack/react-query";
import {
  Bell,
  Cable,
  FileCode2,
  KeyRound,
  List,
  LogOut,
  Moon,
  Radio,
  Search,
  Shield,
  Sun,
  Upload,
  Workflow,
} from "lucide-react";
import { Component, type ComponentType, type ReactNode, useEffect, useState } from "react";
import { Link, Redirect, useLocation } from "wouter";
import Admin from "../admin/Admin";
import { type Problem, connected, request } from "../api/client";
import { cache, useAction, useGet, useMe } from "../api/hooks";
import type { Clock, Role } from "../api/types";
import Connectors from "../connectors/Connectors";
import Events from "../events/Events";
import Import from "../import/Import";
import { dateTime, timeOfDay } from "../ui/format";
import { Dialog, Input, Opener } from "../ui/forms";
import { Empty, Failure, Page } from "../ui/layout";
import { theme, toggleTheme } from "../ui/theme";
import icon from "./icon.svg";

/** A page that is loaded when it is first opened. With `lazy`, React would hold it back for 300 ms. */
function later(name: string, load: () => Promise<{ default: ComponentType }>) {
  return function Later() {
    const View = useQuery({
      queryKey: ["page", name],
      queryFn: async () => (await load()).default,
      staleTime: "static",
      gcTime: Infinity,
      throwOnError: true,
    }).data;
    return View && <View />;
  };
}

const Live = later("live", () => import("../live/Live"));
const Rules = later("rules", () => import("../rules/Rules"));
const Network = later("network", () => import("../network/Network"));
const Query = later("query", () => import("../query/Query"));
const Notifications = later("notifications", () => import("../notifications/Notifications"));

const PAGES: { href: string; label: string; Icon: typeof Bell; role?: Role; View: ComponentType }[] = [
  { href: "/live", label: "Live", Icon: Radio, role: "consumer", View: Live },
  { href: "/rules", label: "Rules", Icon: FileCode2, role: "consumer", View: Rules },
  { href: "/network", label: "Network", Icon: Workflow, role: "consumer", View: Network },
  { href: "/query", label: "Query", Icon: Search, role: "consumer", View: Query },
  { href: "/events", label: "Events", Icon: List, role: "consumer", View: Events },
  { href: "/import", label: "Import", Icon: Upload, role: "publisher", View: Import },
  { href: "/notifications", label: "Notifications", Icon: Bell, role: "consumer", View: Notifications },
  { href: "/connectors", label: "Connectors", Icon: Cable, role: "admin", View: Connectors },
  { href: "/admin", label: "Admin", Icon: Shield, View: Admin },
];

const HEARTBEAT_MS = 2000;
const PATIENCE_MS = 8000;

/** Asks for the rules' time again and again, which also tells whether the server is there. */
function Heartbeat() {
  const [clock, setClock] = useState<Clock>();
  const isConnected = connected.useValue();
  useEffect(() => {
    const beat = async () => {
      const isThere = await request<Clock>("GET", "/clock", { signal: AbortSignal.timeout(PATIENCE_MS) }).then(
        (clock) => (setClock(clock), true),
        // From 502 on, it is a proxy that answers.
        ({ status }: Problem) => status > 0 && status < 502,
      );
      if (isThere && !connected.get()) void cache.invalidateQueries();
      connected.set(isThere);
    };
    void beat();
    const timer = setInterval(() => void beat(), HEARTBEAT_MS);
    return () => clearInterval(timer);
  }, []);
  const time = clock?.time;
  return (
    <div className="heartbeat" title={time ? `The rules' time is ${dateTime(time)}` : undefined}>
      <i className={`dot ${isConnected ? "good" : "bad"}`} />
      <span>
        {!isConnected
          ? "Offline"
          : `${clock?.clock === "event" ? "Event time" : "Connected"} ${time ? timeOfDay(time) : ""}`}
      </span>
    </div>
  );
}

function Unread() {
  const unread = useGet<{ unread: number }>("/inbox", { limit: 1 }, { everyMs: 3000 }).data?.unread;
  return unread ? <b className="count">{unread > 99 ? "99+" : unread}</b> : null;
}

function Account() {
  const me = useMe();
  const isDark = theme.useValue() === "dark";
  const logOut = useAction(async () => {
    await request("POST", "/logout");
    sessionStorage.clear();
    location.assign("/");
  });
  return (
    <div className="account">
      <span title={me.roles.join(", ")}>{me.name}</span>
      <button
        className="icon"
        aria-label={isDark ? "Light theme" : "Dark theme"}
        title="Switch the theme"
        onClick={toggleTheme}
      >
        {isDark ? <Sun /> : <Moon />}
      </button>
      <Opener className="icon" aria-label="Change password" title="Change password" label={<KeyRound />}>
        {(close) => (
          <Dialog
            title="Change your password"
            verb="Change"
            act={(body) => request("PUT", "/me/password", { body })}
            onClose={close}
          >
            <Input label="Old password" name="old" type="password" autoComplete="current-password" required />
            <Input
              label="New password"
              name="new"
              type="password"
              autoComplete="new-password"
              hint="Your other sessions end."
              required
            />
          </Dialog>
        )}
      </Opener>
      <button className="icon" aria-label="Log out" title="Log out" onClick={() => logOut.mutate()}>
        <LogOut />
      </button>
    </div>
  );
}

/** Keeps the navigation if a page fails, as it does when the server has been upgraded under it. */
class Guard extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};
  static getDerivedStateFromError = (error: Error) => ({ error });

  render() {
    if (!this.state.error) return this.props.children;
    return (
      <Page title="This page has failed" actions={<button onClick={() => location.reload()}>Reload</button>}>
        <div>
          <Failure error={this.state.error} />
        </div>
      </Page>
    );
  }
}

export function Shell() {
  const me = useMe();
  const [location] = useLocation();
  const isConnected = connected.useValue();
  const pages = PAGES.filter(({ role }) => !role || me.has(role));
  const current = pages.find(({ href }) => `${location}/`.startsWith(`${href}/`));
  if (location === "/" && pages[0]) return <Redirect to={pages[0].href} replace />;
  return (
    <div className="shell">
      <aside>
        <div className="brand">
          <img src={icon} alt="" /> <span>Wayside</span>
        </div>
        <nav aria-label="Pages">
          {pages.map(({ href, label, Icon }) => (
            <Link key={href} href={href} title={label} aria-current={href === current?.href ? "page" : undefined}>
              <Icon /> <span>{label}</span> {href === "/notifications" && <Unread />}
            </Link>
          ))}
        </nav>
        <Heartbeat />
        <Account />
      </aside>
      <main>
        {!isConnected && (
          <div className="offline" role="alert">
            The connection to the server is lost. What you see is not up to date, and will catch up by itself.
          </div>
        )}
        <Guard key={current?.href}>
          {current ? (
            <current.View />
          ) : (
            <Page title="Not found">
              <Empty title="There is no such page for you">
                The address is wrong, or the page needs a role that you lack.
              </Empty>
            </Page>
          )}
        </Guard>
      </main>
    </div>
  );
}
