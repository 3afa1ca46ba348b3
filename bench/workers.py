#!/usr/bin/env python3
"""Times `wayside run` from file to file with one worker and with several, and checks that the bytes are the same."""

import argparse
import filecmp
import sys
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import generate
from engines import WORK, Failure, Input, Wayside, say

KEYED = ["sliding", "hopping", "absence", "sequence", "recognize", "join", "partitioned", "table"]
TARGET = 1.6


def measure(wayside: Wayside, name: str, workers: int, rounds: int) -> tuple[float, float, float, float]:
    """The best seconds of one worker and of several, the median ratio, and that of as many separate runs at once."""
    folders = {count: WORK / f"workers-{count}" for count in (1, workers)}
    for count, folder in folders.items():
        folder.mkdir(exist_ok=True)
        wayside.from_file(name, 1, folder, count)
    if not filecmp.cmp(folders[1] / f"{name}.jsonl", folders[workers] / f"{name}.jsonl", shallow=False):
        raise Failure(f"{name}: the rows in {' and '.join(map(str, folders.values()))} differ")
    one, several, apart = [], [], []
    # In turn, since the speed of a shared machine drifts.
    for _ in range(rounds):
        one.append(wayside.from_file(name, 1, None).seconds)
        several.append(wayside.from_file(name, 1, None, workers).seconds)
        with ThreadPoolExecutor(workers) as pool:
            runs = [pool.submit(wayside.from_file, name, 1, None) for _ in range(workers)]
        apart.append(max(run.result().seconds for run in runs) / workers)
    ratio, ceiling = (median(a / b for a, b in zip(one, other, strict=True)) for other in (several, apart))
    return min(one), min(several), ratio, ceiling


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/workers.py", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"default: {', '.join(KEYED)}")
    parser.add_argument("--workers", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--events", type=int, default=generate.EVENTS, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--profile", default="release", help="the cargo profile (default: %(default)s)")
    args = parser.parse_args()
    if args.workers < 2 or args.rounds < 1:
        parser.error("it takes 2 workers and 1 round at least")
    wayside, status = Wayside(Input(args.events), args.profile, with_command=True), 0
    print(f"| Workload | 1 worker, events/s | {args.workers} workers, events/s | Ratio | Separate runs |")
    print("|---|---:|---:|---:|---:|")
    for name in args.workloads or KEYED:
        one, several, ratio, ceiling = measure(wayside, name, args.workers, args.rounds)
        rates = " | ".join(f"{round(args.events / seconds, -3):,.0f}" for seconds in (one, several))
        print(f"| `{name}` | {rates} | {ratio:.2f} | {ceiling:.2f} |", flush=True)
        if ratio < TARGET:
            say(f"{name} misses the target of {TARGET}")
            status = 1
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"error: {failure}")
