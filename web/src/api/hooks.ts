// The API's data as React state. `everyMs` keeps it fresh, and the last answer stays while the server is away.

import { QueryClient, queryOptions, useInfiniteQuery, useMutation, useQuery } from "@tanstack/react-query";
import { createContext, use } from "react";
import { type Params, request } from "./client";
import type { Answer, Clock, EventType, Page, Role, Row, Statement, User } from "./types";

export const cache = new QueryClient({
  // The server may be on this machine, so the browser's idea of being offline says nothing.
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
});

export type Freshness = {
  everyMs?: number;
  enabled?: boolean;
  /** Most rows of a query change each time, so it does not pay to look for those that need not be drawn again. */
  isRestless?: boolean;
};

export function useGet<T>(route: string, params?: Params, { everyMs, enabled }: Freshness = {}) {
  return useQuery({
    queryKey: ["get", route, params],
    queryFn: ({ signal }) => request<T>("GET", route, { params, signal }),
    refetchInterval: everyMs,
    enabled,
  });
}

/** A whole list. */
export function useAll<T>(route: string, { everyMs, enabled }: Freshness = {}) {
  return useQuery({
    queryKey: ["get", route, "all"],
    queryFn: async ({ signal }) => {
      const all: T[] = [];
      let cursor: string | null = null;
      do {
        const page: Page<T> = await request("GET", route, { params: { limit: 10_000, cursor }, signal });
        all.push(...page.items);
        cursor = page.next;
      } while (cursor);
      return all;
    },
    refetchInterval: everyMs,
    enabled,
  });
}

/** A list that grows by a page on demand. */
export function usePages<T>(route: string, params: Params = {}, { everyMs, enabled }: Freshness = {}) {
  const query = useInfiniteQuery({
    queryKey: ["get", route, params, "pages"],
    queryFn: ({ pageParam, signal }) =>
      request<Page<T>>("GET", route, { params: { ...params, cursor: pageParam }, signal }),
    initialPageParam: "",
    getNextPageParam: (page) => page.next,
    refetchInterval: everyMs,
    gcTime: 0,
    enabled,
  });
  const { data, error, hasNextPage, fetchNextPage } = query;
  return {
    data: data?.pages.flatMap((page) => page.items),
    error,
    more: hasNextPage ? () => void fetchNextPage() : undefined,
  };
}

/** The rows of an on-demand query. */
export function eplQuery<T = Row>(epl: string, { everyMs, enabled, isRestless }: Freshness = {}) {
  return queryOptions({
    queryKey: ["epl", epl],
    queryFn: async ({ signal }) => (await request<Answer<T>>("POST", "/query", { body: epl, signal })).rows,
    refetchInterval: everyMs,
    staleTime: everyMs,
    structuralSharing: !isRestless,
    enabled,
  });
}

export const useEpl = <T = Row>(epl: string, freshness?: Freshness) => useQuery(eplQuery<T>(epl, freshness));

/** A change, after which the lists on the page are read again. */
export function useAction<Input = void, Output = unknown>(act: (input: Input) => Promise<Output>) {
  return useMutation({ mutationFn: act, onSuccess: () => cache.invalidateQueries({ queryKey: ["get"] }) });
}

export const useTypes = (everyMs = 10_000) => useAll<EventType>("/types", { everyMs });
export const useStatements = (everyMs = 10_000) => useAll<Statement>("/statements", { everyMs });

/** The rules' time, which on the event clock is not the time of day. */
export function useNowMs() {
  const time = useGet<Clock>("/clock", undefined, { everyMs: 5000 }).data?.time;
  return time ? Date.parse(time) : undefined;
}

export const Me = createContext<User | null>(null);

export function useMe() {
  const me = use(Me);
  if (!me) throw new Error("nobody is logged in");
  const grants = (role: Role) => (own: Role) =>
    own === role || own === "admin" || (own === "author" && role === "consumer");
  return { ...me, has: (role: Role) => me.roles.some(grants(role)) };
}
