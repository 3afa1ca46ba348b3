"""Shortens cases that differ, by leaving out lines: events, clock steps, columns and clauses."""

from pathlib import Path

from recording import RECORDING, Difference, play, record


def shrink(differences: dict[str, Difference], wayside: str, folder: Path) -> dict[str, Difference]:
    """Tries each line's absence alone, then that of ever more of the lines that could go: two JVMs in all."""
    cases = {
        name: [line for line in difference.lines if not line.startswith((">", "~"))]
        for name, difference in differences.items()
    }

    def attempt(cuts: dict[tuple[str, int], list[int]]) -> dict[str, Difference]:
        record(
            {
                f"{name}.{number}": [line for i, line in enumerate(cases[name]) if i not in cut]
                for (name, number), cut in cuts.items()
            },
            folder,
        )
        return play(wayside, folder / RECORDING)

    # Without these lines, a case is not worth compiling.
    needed = ("deploy", "create ", "@name", "select", "from ", "match_recognize", "pattern", ";", ")")
    singles = {
        (name, i): [i]
        for name, lines in cases.items()
        for i, line in enumerate(lines[:-1])
        if not line.strip().startswith(needed)
    }
    found = attempt(singles)
    spare = {name: [i for i in range(len(lines)) if f"{name}.{i}" in found] for name, lines in cases.items()}
    found = attempt({(name, n): cut[: n + 1] for name, cut in spare.items() for n in range(len(cut))})
    shortest = dict(differences)
    for variant, difference in found.items():  # The last of a case has the most left out.
        shortest[variant.partition(".")[0]] = difference
    return shortest
