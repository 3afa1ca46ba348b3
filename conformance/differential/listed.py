"""Combinations of clauses that docs/differences-from-esper.md lists. A module that has one is drawn again."""

import re

AGGREGATE = r"\b(count|sum|min|max|avg|median|stddev|avedev|first|last|nth|leaving|rate|window|sorted)(by)?(ever)?\("
# Those that remember rows which have left.
LASTING = r"\b(\w+ever|nth|leaving|rate)\("
GROUPED = r" group by (rollup\(|cube\()?[\w.\[\]]*\b[kn]\b(?![^;]* from A ;)"
LOOKUP = r"on B|from S as s|, S as s"
UPDATE = r"update (S as s )?set"

# A module is left out if all the expressions of one entry are found in it.
LISTED = [
    # Listed: the warm-up of `output after`, with aggregates or with `all`.
    (r"output after \d+ \w+ (first |last |all )?(every|at|when)", AGGREGATE + r".* as c\d"),
    (r"output after \d+ \w+ all",),
    # Listed: what a group knows between its last row and the next row of any group.
    (LASTING, GROUPED, "#", r"rstream (?!.* ([\w\[\]]+\.)?id as c\d)|output (?!snapshot)(.* )?(every|at|when)"),
    # Listed: `#firsttime` with `#time`.
    (r"#firsttime\([^)]*\)#time\(",),
    # Listed: a reference point with `START_EAGER`, in a window that starts after time 0.
    (r"0L, 'START_EAGER'", "#groupwin|context"),
    # Listed: a lookup in a named window that refuses a row, or drops it at once.
    (r"create window S\S*#(sort|rank|time_order|timetolive|firsttime)\(", LOOKUP),
    # Listed: an update of a full `#firstlength`.
    (r"create window S#firstlength", UPDATE),
    # Listed: an aggregate in the `#expr` of a named window from which several rows go at once.
    (r"create window S\S*#expr\(sum", f"delete|{UPDATE}"),
    # Hashed: the order in which an update meets the rows of a range, which decides the one that a window drops.
    (r"create window S\S*#(length|unique|expr)\(", r"s\.n [<>]=? b\.n", UPDATE),
    # Listed: aggregates across the events of a unidirectional join.
    ("unidirectional", AGGREGATE, r"output (after \d+ \w+ )?(all|first)"),
    # Listed: `or` in a category.
    (r"create context X group by [^;]* or ",),
    # Listed: an event that both ends partitions and starts one.
    (r"initiated by distinct\(k\) B as b terminated by (B(?!\(k = b)|pattern)",),
    (r"initiated by A[^;]* terminated by A",),
    (r"initiated by [^;]*B[^;]* terminated by pattern", "from pattern"),
    # Listed: two timers of an `or` under `every` that are due together.
    (r"every \(.*(timer:interval\([^)]*\)).* or \(*\1",),
    # Listed: the order of the timers of `#groupwin` keys that have been idle, where it shows in the rows.
    (
        r"from A\S*(.*\))?#groupwin\(k\)#time[^;]*",
        r"^(?!.* (as [ab]|group by k(, n)?)\b)",
        AGGREGATE + r".* as c\d|output (after \d+ \w+ )?(first|last)|every \d+ events",
    ),
    # Hashed: the order in which an event reaches steps that wait with `!=`, as running aggregates show it.
    (r"\(n != coalesce", AGGREGATE + r".* as c\d"),
]


def is_listed(module: str) -> bool:
    text = " ".join(module.split())
    return any(all(re.search(part, text) for part in parts) for parts in LISTED)
