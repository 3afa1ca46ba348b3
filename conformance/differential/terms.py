"""Random expressions, filters and windows, over event types that all have the properties of `SHAPE`.

A scope lists the prefixes by which events can be read: `["a.", "b."]`, or `[""]` for a stream without an alias.
Here and in the other generators, "Listed" marks what is left out because docs/differences-from-esper.md lists it, and
"Hashed" what is left out or compared without order because Esper's order is that of a hash table.
"""

import random
from typing import TypeVar

T = TypeVar("T")

# `id` counts the events, and `t` is their own time, which never goes back. The others can be null.
SHAPE = "id int, k string, n int, x double, t long"


class Dice(random.Random):
    def pick(self, *options: T) -> T:
        return self.choice(options)

    def odds(self, chance: float) -> bool:
        return self.random() < chance

    def maybe(self, chance: float, text: str) -> str:
        return text if self.odds(chance) else ""


def period(d: Dice) -> str:
    return d.pick("1 sec", "2 sec", "2 sec", "3 sec", "1500 msec", "5 sec")


def comparison(d: Dice) -> str:
    return d.pick("=", "!=", "<", "<=", ">", ">=")


def number(d: Dice, scope: list[str]) -> str:
    a, b = d.choice(scope), d.choice(scope)
    if d.odds(0.75):
        return a + d.pick("n", "n", "x", "id")
    return d.pick(
        f"{a}n {d.pick('+', '-', '*')} {b}{d.pick('n', 'x', 'id')}",
        f"{a}id % 3",
        f"{a}n / 2",
        f"coalesce({a}n, {b}x, 0)",
        f"(case when {a}n > 1 then {b}id else {b}n end)",
        f"(case {a}k when 'a' then 1 when 'b' then {b}n end)",
        f"cast({a}x, int)",
    )


def condition(d: Dice, scope: list[str]) -> str:
    a, b = d.choice(scope), d.choice(scope)
    if d.odds(0.2):
        left, right = condition(d, scope), condition(d, scope)
        return d.pick(f"({left} or {right})", f"({left} or {right})", f"{left} and {right}", f"not ({left})")
    negated = d.maybe(0.3, "not ")
    return d.pick(
        f"{a}n {comparison(d)} {d.randint(1, 2)}",
        f"{a}x {d.pick('<', '>=', '!=')} 1.5",
        f"{a}k {d.pick('=', '!=', '>', 'is', 'is not')} '{d.pick('a', 'b')}'",
        f"{a}{d.pick('k', 'n')} is {d.maybe(0.8, 'not ')}null",
        f"{a}k {negated}in ('a', 'c')",  # Listed: a value twice.
        f"{a}n {negated}{d.pick('between 1 and 2', 'in [1:3)', 'in (0:3]', 'in (0, 2, 3)')}",
        f"{a}k {negated}{d.pick('like', 'regexp')} 'a'",
        f"{number(d, scope)} {comparison(d)} {b}{d.pick('n', 'x')}",
    )


def filtered(d: Dice, kind: str, chance: float = 0.25) -> str:
    return kind + d.maybe(chance, f"({condition(d, [''])})")


def aggregate(d: Dice, scope: list[str], *, ordered: bool, windowed: bool, outer: bool = False) -> str:
    """`ordered` allows those that depend on the order of their input."""
    a, value = d.choice(scope), number(d, scope)
    only = d.maybe(0.15, f", filter: {condition(d, scope)}")
    distinct = "" if outer else d.maybe(0.2, "distinct ")  # Listed: `distinct` and `avedev` over an outer join.
    options = [
        f"count(*{only})",
        f"count({distinct}{a}{d.pick('k', 'n')}{only})",
        f"sum({distinct}{value}{only})",
        f"{d.pick('min', 'max')}({d.pick(value, a + 'k')})",
        f"{d.pick('avg', 'avg', 'median', 'stddev', 'avg' if outer else 'avedev')}({distinct}{value}{only})",
        d.pick(f"countever({a}id)", f"minever({value})", f"maxever({value})", f"sum({a}n, group_by: ())"),
    ]
    if ordered:
        options += [
            f"{d.pick('first', 'last', 'firstever', 'lastever')}({a}{d.pick('id', 'n')}{only})",
            d.pick(f"{d.pick('minby', 'maxby', 'maxbyever')}({a}n).id", f"nth({a}id, 1)", "leaving()", "rate(2 sec)"),
        ]
    if ordered and windowed:
        options.append(d.pick(f"window({a}id{only})", f"first({a}id, 1)", f"sorted({a}x desc)"))
    call = d.choice(options)
    if call.startswith("stddev") and windowed:  # Listed: NaN in place of 0.
        return f"(case when {call} >= 0 then {call} when {call} is not null then 0.0 end)"
    return call


def sliding(d: Dice) -> str:
    size = d.randint(1, 4)
    if d.odds(0.5):
        return d.pick(f"#length({size})", f"#time({period(d)})")
    return d.pick(
        "#keepall",
        "#lastevent",
        f"#unique({d.pick('k', 'n', 'k, n')})",
        f"#ext_timed(t, {period(d)})",
        f"#time_accum({period(d)})",
        "#timetolive(t + id % 3 * 1000)",
        f"#time_order(t - id % 3 * 1000, {period(d)})",
        f"#sort({size}, {d.pick('n', 'x desc', 'k, n desc')})",
        # Esper fails on a null key. Listed: a null sort value.
        f"#rank(coalesce(k, 'c'), {size}, {d.pick('coalesce(n, -1)', 'coalesce(x, 0) desc')})",
        f"#expr({d.pick('current_count <= 2', 'sum(n) < 5', 'newest_timestamp - oldest_timestamp < 2000')})",
    )


def batch(d: Dice) -> str:
    flags = d.maybe(0.3, d.pick(", 'FORCE_UPDATE'", ", 'START_EAGER'"))
    return d.pick(
        f"#length_batch({d.randint(1, 4)})",
        f"#time_batch({period(d)}{d.maybe(0.3, ', 0L')}{flags})",
        f"#time_length_batch({period(d)}, {d.randint(2, 3)}{flags})",
        f"#ext_timed_batch(t, {period(d)}{d.maybe(0.3, ', 0L')})",
        # Listed: an aggregate together with `false`.
        f"#expr_batch({d.pick('current_count >= 3', 'sum(n) >= 4', 'current_count >= 3, false')})",
    )


def window(d: Dice, *, batches: bool = True) -> str:
    first = d.pick("#firstevent", "#firstunique(k)", "#firstlength(3)", f"#firsttime({period(d)})")
    plain = batch(d) if batches and d.odds(0.3) else sliding(d)
    # Listed: the `first` windows with `#length` or `#unique`, or in a union.
    pair = d.sample([f"#length({d.randint(2, 4)})", f"#time({period(d)})", "#unique(k)", "#unique(n)"], 2)
    combined = d.pick("".join(pair), "".join(pair) + " retain-union", f"{first}#time({period(d)})")
    return d.choices([plain, first, "#groupwin(k)" + plain, combined], [14, 1, 2, 2])[0]
