"""Generates EPL programs from seeds, and compares the rows of Wayside with those of Esper."""

import argparse
import os
import re
import sys
from pathlib import Path

from programs import program
from recording import RECORDING, play, record
from shrink import shrink


def seeds(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main() -> int:
    parser = argparse.ArgumentParser(prog="conformance/differential", description=__doc__)
    parser.add_argument("seeds", type=seeds, nargs="+", help="a seed, or a range such as 1-5000")
    parser.add_argument("--wayside", default="target/release/wayside", help="the binary (default: %(default)s)")
    parser.add_argument("--out", type=Path, default="target/differential", help="the folder (default: %(default)s)")
    parser.add_argument("--replay", action="store_true", help="play the folder's recording of these seeds again")
    parser.add_argument("--shrink", action="store_true", help="shorten the programs that differ")
    args = parser.parse_args()
    if (args.shrink or not args.replay) and "ESPER_CLASSPATH" not in os.environ:
        parser.error("set ESPER_CLASSPATH: see conformance/README.md")

    cases = {f"seed-{seed}": program(seed) for span in args.seeds for seed in span}
    recording, refusals = args.out / RECORDING, args.out / "refused.txt"
    if not args.replay:
        reasons = record(cases, args.out)
        refusals.write_text("".join(f"{name}: {reason}\n" for name, reason in reasons.items()))
    refused = cases.keys() & re.findall(r"(?m)^(\S+):", refusals.read_text())
    recorded = dict(re.findall(r"(?m)^case (\S+)\n((?:(?!case ).*\n)*)", recording.read_text()))
    if missing := cases.keys() - refused - recorded.keys():
        parser.error(f"{recording} lacks {min(missing)}: run without --replay")
    silent = [name for name in cases.keys() - refused if not re.search("(?m)^[>~]", recorded[name])]
    differences = {name: found for name, found in play(args.wayside, recording).items() if name in cases}
    if args.shrink and differences:
        differences = shrink(differences, args.wayside, args.out / "shrink")
    report = args.out / "differences.scenario"
    report.write_text("".join(difference.scenario(name) for name, difference in differences.items()))

    print(f"{len(cases)} programs")
    print(f"{len(refused)} refused by Esper, or failed in it: {refusals}")
    print(f"{len(silent)} gave no rows in Esper")
    print(f"{len(differences)} differ: {report}")
    print(*(name.removeprefix("seed-") for name in differences))
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
