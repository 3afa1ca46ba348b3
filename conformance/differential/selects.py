"""Random select statements over a given source. Each clause and column has a line, so that shrinking can drop it."""

import re
from dataclasses import dataclass

from terms import Dice, aggregate, comparison, condition, number, period

# The rows of a statement whose name starts so are compared without their order.
UNORDERED = "hashed"


@dataclass
class Source:
    text: str
    scope: list[str]
    # Whether rows that come together come in a hashed order.
    hashed: bool = False
    # A condition for `where`, and columns, that only this source allows.
    where: str = ""
    columns: tuple[str, ...] = ()
    # The windows that hold its events, if `text` does not show them.
    windows: str = ""


def named(name: str, *, hashed: bool) -> str:
    return f"@name('{UNORDERED}-{name}')" if hashed else f"@name('{name}')"


def output(d: Dice, modes: list[str], *, grouped: bool, ending: bool) -> str:
    mode = d.choice(modes)
    if ending and d.odds(0.6):
        return f"output {mode} {d.maybe(0.3, f'every {period(d)} and ')}when terminated"
    # Listed: `after n events` on groups.
    after = d.maybe(0.12, f"after {period(d) if grouped or d.odds(0.5) else '2 events'} ")
    timed, counted = f"every {period(d)}", f"every {d.randint(2, 3)} events"
    rate = d.pick(timed, timed, timed, counted, counted, "at (*, *, *, *, *, */2)", "when count_insert >= 2")
    return f"output {after}{mode} {rate}"


def select(d: Dice, source: Source, *, context: str = "", ending: bool = False, rated: float = 0.25) -> str:
    """`ending` allows `when terminated`, and `rated` is the chance of an output clause."""
    scope, text = source.scope, source.text + source.windows
    a = d.choice(scope)
    shape = d.pick("events", "events", "events", "total", "total", "running", "groups", "groups", "grouped events")
    keys = d.pick([f"{a}k"], [f"{a}k"], [f"{a}n"], [f"{a}k", f"{a}n"]) if "group" in shape else []
    # Hashed: the iterators of these windows, and the order in which timers of several groups fire.
    scattered = source.hashed or bool(re.search("unique|groupwin", text))

    def measure() -> str:
        return aggregate(d, scope, ordered=not source.hashed, windowed="#" in text, outer="outer" in text)

    columns = [*keys, *source.columns]
    if shape in ("events", "running", "grouped events"):
        columns += [f"{each}id" for each in scope] + [number(d, scope) for _ in range(d.randint(0, 1))]
    if shape != "events":
        columns += [measure() for _ in range(d.randint(1, 2))]
    grouping = ", ".join(keys)
    if shape == "groups" and "group_by" not in "".join(columns) and d.odds(0.2):
        grouping = f"{d.pick('rollup', 'cube')}({grouping})"

    modes = ["", "all", "first", "last", "snapshot"]
    if source.hashed:  # Hashed: which row is the first or the last.
        modes = ["", "snapshot"] + (["all", "first", "last"] if shape in ("total", "groups") else [])
    if "unidirectional" in text:  # Listed: `output last`. There is no snapshot.
        modes = [mode for mode in modes if mode not in ("last", "snapshot")]
    if "batch" in text and shape != "events":  # Listed: a snapshot of aggregates over a batch window.
        modes = [mode for mode in modes if mode != "snapshot"]
    rate = d.maybe(rated, output(d, modes, grouped=bool(keys), ending=ending))
    hashed = scattered or bool(keys)

    # Hashed: which rows a limit keeps, unless they are sorted by a column that tells them apart.
    order = d.maybe(0.15, f"order by {columns[0]}{d.maybe(0.5, ' desc')}") if shape != "total" else ""
    limited = order and (not hashed or (len(scope) == 1 and not keys and not source.columns))
    where = " and ".join(filter(None, [source.where, d.maybe(0.15, condition(d, scope))]))
    having = d.pick(f"count(*) {comparison(d)} {d.randint(1, 2)}", f"sum({a}n) > 2", f"max({a}x) >= 1.5")
    lines = [
        f"{named('out', hashed=hashed or bool(context))} {context}",
        f"select {d.maybe(0.8, 'rstream' if '#' in text and d.odds(0.15) else 'irstream')}",
        d.maybe(0.06, "distinct"),
        *(f"{', ' if i else ''}{column} as c{i}" for i, column in enumerate(columns)),
        f"from {source.text}",
        where and f"where {where}",
        grouping and f"group by {grouping}",
        d.maybe(0.15, f"having {having}") if shape != "events" else "",
        rate,
        order,
        d.maybe(0.5, f"limit {d.randint(1, 2)}{d.maybe(0.3, ' offset 1')}") if limited else "",
    ]
    return "\n".join(lines)
