"""Random patterns and `match_recognize` clauses."""

from selects import Source, named
from terms import Dice, comparison, condition, filtered, period


class Pattern:
    """Builds one pattern. `tags` gathers the prefixes that read its events, such as `e0.` or `e1[0].`."""

    def __init__(self, d: Dice) -> None:
        self.d = d
        self.tags: list[str] = []

    def step(self, earlier: list[str], *, tagged: bool = True, index: str = "") -> str:
        d = self.d
        kind = d.pick("A", "B")
        text = filtered(d, kind, 0.3)
        if earlier and d.odds(0.4):
            tag = d.choice(earlier)
            text = kind + d.pick(f"(k = {tag}k)", f"(k = {tag}k)", f"(n {comparison(d)} coalesce({tag}n, 1))")
        if not tagged:
            return text
        name = f"e{len(self.tags)}"
        self.tags.append(f"{name}{index}.")
        return f"{name}={text}"

    def tree(self, depth: int, earlier: list[str], *, repeated: bool = False) -> str:
        """`repeated` says that it stands under `every`."""
        d = self.d
        forms = ["step", "->", "->", "and", "or", "absent", "timer", "repeat", "until", "every"]
        # Listed: guards under `every`.
        form = d.choice(forms + ["guard"] * (0 if repeated else 2)) if depth else "step"
        if repeated and form == "every":  # Each match would double the later ones, up to millions of rows.
            form = "step"
        timer = f"timer:interval({period(d)})"
        match form:
            case "->" | "and" | "or":
                known = len(self.tags)
                left = self.tree(depth - 1, earlier, repeated=repeated)
                if form == "->":
                    right = self.tree(depth - 1, earlier + self.tags[known:])
                    return f"({left} {d.pick('->', '->', '->', '-[2]>')} {right})"
                return f"({left} {form} {self.tree(depth - 1, earlier, repeated=repeated)})"
            case "absent":
                awaited = timer if d.odds(0.5) else self.tree(depth - 1, earlier, repeated=repeated)
                return f"({awaited} and not {self.step(earlier, tagged=False)})"
            case "timer":
                return f"({self.tree(depth - 1, earlier, repeated=repeated)} {d.pick('->', 'or', 'and')} {timer})"
            case "repeat":
                return f"([{d.randint(2, 3)}] {self.step(earlier, index='[1]')})"
            case "until":
                bounds = d.pick("", "", "[1:] ", "[:2] ", "[1:2] ")
                body = self.step(earlier, index=d.pick("[0]", "[1]"))
                # Listed: `until` a timer under `every`.
                return f"({bounds}{body} until {timer if not repeated and d.odds(0.4) else self.step(earlier)})"
            case "every":
                if d.odds(0.7):
                    return f"(every {self.step(earlier)})"
                step = self.step(earlier)
                return f"(every-distinct({self.tags[-1]}k{d.maybe(0.5, ', ' + period(d))}) {step})"
            case "guard":
                body = self.tree(depth - 1, earlier)
                guards = [f"where timer:within({period(d)})", f"where timer:withinmax({period(d)}, 2)"]
                guards += [f"while ({tag}id % 5 != 0)" for tag in self.tags[-1:] if "[" not in tag]
                return f"(({body}) {d.choice(guards)})"
        return self.step(earlier)


def pattern(d: Dice) -> Source:
    p = Pattern(d)
    match d.randrange(4):
        case 0:
            text = p.tree(3, [])
        case 1:
            text = f"every {p.tree(2, [], repeated=True)}"
        case _:
            text = f"every {p.step([])} -> {p.tree(d.randint(1, 2), p.tags[:])}"
    if not p.tags:
        text += f" -> {p.step([])}"
    option = d.maybe(0.1, d.pick("@DiscardPartialsOnMatch ", "@SuppressOverlappingMatches "))
    # Hashed: the order in which one event reaches the filters of waiting steps.
    return Source(f"pattern {option}[{text}]{d.maybe(0.1, '#length(2)')}", p.tags, hashed=True)


def recognize(d: Dice) -> str:
    names = "PQRS"[: d.randint(2, 4)]
    counts = {name: d.pick("", "", "", "", "+", "*", "?", "+?", "*?", "??", "{2,}", "{1,2}") for name in names}
    interval = d.maybe(0.15, f"interval {period(d)}{d.maybe(0.5, ' or terminated')}")
    if interval:  # Listed: a match that is completed late in its interval. These are complete at their first event.
        counts = {name: d.pick("*", "?") for name in names} | {"P": ""}
    parts = [name + counts[name] for name in names]
    if not interval and d.odds(0.3):
        i = d.randrange(len(parts) - 1)
        form = d.pick("({} | {})", "({} | {})", "match_recognize_permute({}, {})")
        parts[i : i + 2] = [form.format(*parts[i : i + 2])]
    single = [name for name in names if counts[name] in ("", "?", "??")]
    measures, defines = [], []
    for name in names:
        many = d.pick(f"{name}[0].id", f"last({name}.id)", f"count({name}.id)", f"sum({name}.n)")
        measures.append(f"{name}.id" if name in single else many)
        tests = [condition(d, [f"{name}."]), f"{name}.n {comparison(d)} prev({name}.n{d.maybe(0.2, ', 2')})"]
        tests += [f"{name}.n {comparison(d)} {other}.n" for other in single if other < name][:1]
        defines.append(d.maybe(0.7, f"{name} as {d.choice(tests)}"))
    partition, every = d.maybe(0.35, "partition by k"), d.maybe(0.25, "all matches")
    lines = [
        # Hashed: the order of partitions, and of all matches.
        named("out", hashed=bool(every or (partition and interval))),
        f"select * from {filtered(d, 'A', 0.1)}{d.maybe(0.3, d.pick('#length(3)', f'#time({period(d)})'))}",
        "match_recognize (",
        partition,
        *(f"{',' if i else 'measures'} {measure} as c{i}" for i, measure in enumerate(measures)),
        every,
        d.maybe(0.5, f"after match skip {d.pick('past last', 'to next', 'to current')} row"),
        f"pattern ({' '.join(parts)})",
        interval,
        *(f"{',' if i else 'define'} {define}" for i, define in enumerate(filter(None, defines))),
        ")",
    ]
    return "\n".join(lines)
