"""Makes a scenario case, without expected rows, from a seed. Each topic gives the statements of one module."""

import json
import re
from collections.abc import Callable, Iterator

from listed import is_listed
from selects import Source, named, select
from sequences import pattern, recognize
from terms import SHAPE, Dice, aggregate, comparison, condition, filtered, period, sliding, window


def stream(d: Dice) -> Source:
    return Source(f"{filtered(d, 'A')}{d.maybe(0.85, window(d))}", [""])


def windows(d: Dice) -> list[str]:
    if d.odds(0.7):
        return [select(d, stream(d), rated=0)]
    held = d.maybe(0.25, "#groupwin(k)") + d.pick(sliding(d), "#length_batch(3)", f"#time_batch({period(d)})")
    columns = f"id, prior({d.randint(1, 2)}, id) as c0"
    if not re.search("unique|lastevent", held):  # Esper has no `prev` for these.
        columns += f"\n, {d.pick('prev(id)', 'prev(2, n)', 'prevtail(id)', 'prevwindow(id)', 'prevcount(id)')} as c1"
    if d.odds(0.3):
        statistic, columns = d.pick(
            ("#size", "size"),
            ("#uni(x)", "datapoints, total, average, variance"),
            ("#weighted_avg(x, n)", "average"),
            ("#linest(id, x)", "slope, YIntercept"),
        )
        held += statistic
    return [f"{named('out', hashed='groupwin' in held)} select irstream {columns}\nfrom A{held}"]


def outputs(d: Dice) -> list[str]:
    return [select(d, stream(d), rated=1)]


def joins(d: Dice) -> list[str]:
    aliases = "abc"[: d.pick(2, 2, 2, 3)]
    style, key = d.pick("comma", "inner", "outer", "outer"), d.pick("k", "k", "n")
    if len(aliases) == 3:  # Esper's compiler can loop for ever on three streams; this makes it rarer.
        key = "k"
    lone = d.choice(aliases) if d.odds(0.2) else ""
    text, links = "", []
    for i, alias in enumerate(aliases):
        kind = "A" if d.odds(0.1) else alias.upper()
        # Listed: null keys in an outer join, and in a unidirectional inner one.
        matches_nulls = style == "outer" or (style == "inner" and lone)
        kind = f"{kind}({key} is not null)" if matches_nulls else filtered(d, kind, 0.15)
        part = f"{kind} {alias} unidirectional" if alias == lone else f"{kind}{window(d)} as {alias}"
        part = re.sub(r" retain-union( as \w)", r"\1 retain-union", part)
        other = d.choice(aliases[: i or 1])
        equal = f"{other}.{key} = {alias}.{key}"
        if i == 0:
            text = part
        elif style == "comma":
            text += f", {part}"
            # Listed: `between` with reversed bounds, and `in` with a constant.
            ranges = [f"{other}.n {comparison(d)} {alias}.n", f"{other}.x between {alias}.n and {alias}.n + 1"]
            links.append(d.pick(equal, equal, f"{equal} and {ranges[0]}", *ranges))
        else:
            # Listed: `right` and `full` as the last of three.
            side = d.pick("left", "right", "full") if i == 1 else "left"
            text += f" {'inner' if style == 'inner' else side + ' outer'} join {part} on {equal}"
    # Hashed: the order of an event's partners.
    return [select(d, Source(text, [f"{alias}." for alias in aliases], hashed=True, where=" and ".join(links)))]


def patterns(d: Dice) -> list[str]:
    source = pattern(d)
    if d.odds(0.2):
        return [select(d, source)]
    columns = "\n, ".join(f"{tag}id as c{i}" for i, tag in enumerate(source.scope))
    return [f"{named('out', hashed=True)} select {columns}\nfrom {source.text}"]


def reader(d: Dice, store: str) -> str:
    """A statement on `A` with a subquery of `store`."""
    # Listed: null keys, and a `where` that is null.
    equal = "s.k = a.k and s.k is not null and a.k is not null"
    link = d.pick(
        equal,
        equal,
        f"s.n {comparison(d)} a.n and s.n is not null and a.n is not null",
        f"{equal} and s.x > a.n and s.x is not null and a.n is not null",
        f"coalesce({condition(d, ['s.'])}, false)",
    )
    rest = re.sub(r" retain-union( as s)", r"\1 retain-union", f"from {store} as s{d.maybe(0.7, f' where {link}')}")
    test = d.pick(
        f"{d.maybe(0.4, 'not ')}exists (select * {rest})",
        f"a.n {d.maybe(0.4, 'not ')}in (select s.n {rest})",
        f"a.n {comparison(d)} {d.pick('any', 'all')} (select s.n {rest})",
        f"a.x {comparison(d)} (select {d.pick('avg', 'max', 'count')}(s.n) {rest})",
    )
    value = d.pick(
        test,
        f"(select s.id {rest})",
        f"(select {aggregate(d, ['s.'], ordered=False, windowed=True)} {rest})",
        f"(select sum(s.n) {rest} having count(*) > 1)",
        f"coalesce((select * {rest}).countOf(e => e.n > 1), 0)",  # Listed: a method on a subquery without rows.
    )
    outer = f"from A{d.maybe(0.25, d.pick('#length(2)', '#time(2 sec)', '#length_batch(2)'))} as a"
    return f"@name('sub') select irstream a.id as id\n, {value} as c0\n{outer}\n{d.maybe(0.25, f'where {test}')}"


def subqueries(d: Dice) -> list[str]:
    return [reader(d, filtered(d, d.pick("A", "B", "B", "B"), 0.15) + window(d))]


def changes(d: Dice, *, keyed: bool) -> str:
    """An `on` statement for the store `S`. If that is `keyed` by `k`, no row is inserted twice."""
    trigger = f"on {filtered(d, 'B', 0.3)} as b"
    link = d.pick("s.k = b.k", "s.k = b.k", f"s.n {comparison(d)} b.n", "s.k = b.k and s.n <= b.n")
    assignment = d.pick("n = b.n", "n = s.n + 1", "x = b.x, n = s.n + b.n", "n = b.n, x = initial.n")
    # Listed: two updates in one clause.
    merge = [
        f"{trigger} merge S as s where {'s.k = b.k' if keyed else link}",
        d.maybe(0.5, f"when matched and {condition(d, ['s.', 'b.'])} then delete"),
        f"when matched then update set {assignment}",
        d.maybe(
            0.7, "when not matched and b.k is not null then insert select b.id as id, b.k as k, b.n as n, b.t as t"
        ),
    ]
    action = d.pick(
        f"{trigger} delete from S as s\n{d.maybe(0.9, f'where {link}')}",
        f"{trigger} update S as s set {assignment}\nwhere {link}",
        f"{trigger} select {d.maybe(0.3, 'and delete ')}s.id as s, b.id as b from S as s\nwhere {link}",
        f"{trigger} select s.k as k, count(*) as c, sum(s.n) as n from S as s\nwhere {link}\ngroup by s.k",
        "\n".join(merge),
    )
    return f"{named('on', hashed=True)} {action}"  # Hashed: the rows that a lookup finds.


def named_windows(d: Dice) -> list[str]:
    changed = d.odds(0.7)
    # Listed: changes by key of a batch window.
    held = window(d, batches=not changed)
    statements = [f"create window S{held} as A", f"insert into S select * from {filtered(d, 'A')}"]
    if changed:
        statements.append(changes(d, keyed=False))
    if d.odds(0.2):
        return [*statements, reader(d, "S")]
    if d.odds(0.2):
        joined = f"C{d.pick(' as c unidirectional', '#length(2) as c')}, S as s"
        return [*statements, select(d, Source(joined, ["c.", "s."], True, "c.k = s.k", windows=held))]
    return [*statements, select(d, Source(filtered(d, "S", 0.15), [""], hashed=changed, windows=held), rated=0.15)]


def tables(d: Dice) -> list[str]:
    if d.odds(0.5):
        return [
            f"create table S({SHAPE.replace('k string', 'k string primary key')})",
            "on A(k is not null) as a merge S as s where s.k = a.k when not matched then insert select id, k, n, x, t",
            changes(d, keyed=True),
            d.pick(reader(d, "S"), "@name('out') select id, S[k].n as n, S['a'].x as x from A"),
        ]
    held = d.maybe(0.8, window(d))
    choices = [("count(*)", "count(*)"), ("sum(int)", "sum(n)"), ("avg(double)", "avg(x)")]
    # Listed: null in a table's `count(distinct)`.
    choices += [("count(distinct int)", "count(distinct coalesce(n, 0))"), ("maxever(int)", "maxever(n)")]
    choices += [("min(int)", "min(n)")] if held else []
    (first, fed), (second, also_fed) = d.sample(choices, 2)
    key, keyed = "k string primary key, ", d.odds(0.8)
    row = "S[k]" if keyed else "S"
    return [
        f"create table S({key if keyed else ''}p {first}, q {second})",
        f"into table S select {fed} as p, {also_fed} as q from {filtered(d, 'A')}{held}{' group by k' * keyed}",
        d.pick(
            f"@name('out') select id, {row}.p as p, {row}.q as q from {d.pick('A', 'B')}",
            f"{named('out', hashed=True)} select b.id as id, p, q from B as b unidirectional, S",
        ),
    ]


def contexts(d: Dice) -> list[str]:
    start = d.pick(f"{filtered(d, 'B')} as b", f"{filtered(d, 'A', 0.8)} as b", "pattern [every b=B]")
    after = f"after {period(d)}"
    end = d.pick(after, after, filtered(d, "B", 0.5), "B(k = b.k)", "A(n = 3)", "pattern [B -> B]")
    # Listed: a filter or a second type in a category context, and a subquery on the type that is partitioned.
    lasting = [
        (f"partition by {d.pick('k', 'n', 'k and n')} from {filtered(d, 'A')}", "context.key1"),
        (f"group by {condition(d, [''])} as p, group by {condition(d, [''])} as q from A", "context.label"),
        ("coalesce by hash_code(id % 3) from A granularity 2" + d.maybe(0.5, " preallocate"), "context.name"),
    ]
    ending = [
        (f"partition by k from A terminated by {d.pick(after, 'A(n = 3)')}", "context.key1"),
        (f"start {d.pick('@now', after)} end {d.pick(after, 'B', 'A(n = 3)')}", "context.startTime"),
        (f"start {start} end {end}", "context.b.id"),
        (f"initiated by {start} terminated by {end}", "context.b.id"),
        (f"initiated by distinct(k) B as b terminated by {end}", "context.b.id"),
        (f"initiated by @now and pattern [every timer:interval(2 sec)] terminated {after}", "context.startTime"),
        (f"context P start @now end {after}, context Q partition by k from A", "context.Q.key1"),
        (f"context P partition by k from A, context Q start A(n > 0) end {after}", "context.P.key1"),
    ]
    definition, label = d.choice(lasting + ending)
    source = pattern(d) if "from A" not in definition and d.odds(0.3) else stream(d)
    if label == "context.b.id" and d.odds(0.4):
        source = Source(f"A(k = context.b.k){d.maybe(0.5, window(d))}", [""])
    source.columns = (label,)
    ends = (definition, label) in ending
    return [f"create context X {definition}", select(d, source, context="context X", ending=ends, rated=0.4)]


def chains(d: Dice) -> list[str]:
    """Statements that feed one another through streams and variables."""
    held = d.pick("#length(2)", f"#time({period(d)})", "#length_batch(2)")
    feeds = [
        f"insert {d.pick('', 'rstream', 'irstream')} into M select id, k, n, x, t from {filtered(d, 'A')}{held}",
        f"insert into M select id, k, sum(n) as n, x, t from A{held}",
        f"on A insert into M select * where {condition(d, [''])} insert into M select *{d.maybe(0.5, ' output all')}",
        "insert into M select id, k, n + v as n, x, t from A(n >= v)",
    ]
    statements = d.sample(feeds, d.randint(1, 2))
    if any(" v " in statement for statement in statements):
        statements = ["create variable int v = 1", f"on {d.pick('A', 'B')} set v = n", *statements]
    if d.odds(0.25):
        statements.append(f"update istream {d.pick('A', 'M')} set n = n + 1 where {condition(d, [''])}")
    # Priorities, because Esper leaves open the order of the statements that take one event.
    ranked = [f"@priority({rank}) {text}" for rank, text in zip(d.sample(range(9), 5), statements, strict=False)]
    return [*ranked, select(d, Source(f"M{d.maybe(0.7, sliding(d))}", [""]), rated=0.1)]


TOPICS: list[Callable[[Dice], list[str]]] = [
    *[windows, outputs, joins, patterns, contexts] * 2,
    *[lambda d: [recognize(d)], subqueries, named_windows, tables, chains],
]


def steps(d: Dice, kinds: list[str], leaps: tuple[int, ...]) -> Iterator[str]:
    clock = 0
    for i in range(1, d.randint(12, 24)):
        if d.odds(0.45):
            clock += d.choice(leaps)
            yield f"at {clock}"
        event = {"id": i, "k": d.choice("aaabbc"), "n": d.randint(0, 3), "x": d.pick(0.5, 1.5, 2.0, 4.0), "t": clock}
        event = {name: value for name, value in event.items() if name in ("id", "t") or d.odds(0.92)}
        yield f"send {d.choice(kinds)} {json.dumps(event, separators=(',', ':'))}"
    yield f"at {clock + 7000}"


def program(seed: int) -> list[str]:
    """The lines of a case, from `deploy` on."""
    d = Dice(seed)
    topic = d.choice(TOPICS)
    while is_listed(module := "\n;\n".join(topic(d))):
        pass
    kinds = sorted(set(re.findall(r"\b[ABCM]\b", module)))
    schemas = [f"create schema {kind}({SHAPE});" for kind in kinds]
    lines = [f"    {' '.join(line.split())}" for line in [*schemas, *module.splitlines()] if line.strip()]
    # Listed: a match that is completed late in its `interval`. Here events come at its start, or after its end.
    leaps = (1, 1, 5000) if "\ninterval " in module else (1, 499, 500, 500, 1000, 1000, 1000, 2000, 4000)
    return ["deploy", *lines, *steps(d, [kind for kind in kinds if kind != "M"], leaps)]
