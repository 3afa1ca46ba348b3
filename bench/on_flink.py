#!/usr/bin/env python3
"""Runs Wayside and Flink SQL in turn on a local cluster, checks that their rows agree, and prints their speeds."""

import argparse
import json
import math
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import generate

BENCH = Path(__file__).resolve().parent
SCRIPT = BENCH.parent / "scripts/flink"
WORK = BENCH.parent / "target/benchmark"
WORKLOADS = {"recognize": BENCH / "workloads/recognize.epl", "window": BENCH / "flink/window.epl"}
ENGINES = {"epl": "Wayside", "sql": "Flink SQL"}
TARGET = 2.0


@dataclass
class Pass:
    job: str
    seconds: float
    cpu_seconds: float
    rows: Path


def output(*command: str | Path, env: dict[str, str] | None = None) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=env).stdout.strip()


def positions(count: int) -> Path:
    """The last is a minute after the others and matches nothing, so both engines close the same windows."""
    path = WORK / f"positions-{count}.jsonl"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        encode = json.JSONEncoder(separators=(",", ":")).encode
        event: dict[str, Any] = {}
        with open(path.with_suffix(".part"), "w") as out:
            for event in islice((event for event in generate.events() if event["@type"] == "Gps"), count - 1):
                out.write(encode(event) + "\n")
            out.write(encode(event | {"ts": event["ts"] + 60_000, "bus": "last", "speed": 0.0}) + "\n")
        path.with_suffix(".part").rename(path)
    return path


@contextmanager
def cluster(folder: Path) -> Iterator[str]:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with subprocess.Popen([SCRIPT, "cluster", folder, str(port)], stdout=subprocess.PIPE) as script:
        try:
            assert script.stdout
            script.stdout.readline()
            yield f"http://127.0.0.1:{port}"
        finally:
            script.terminate()


def rows(folder: Path) -> list[list[Any]]:
    lines = (line for file in folder.rglob("part-*") for line in file.read_text().splitlines())
    return sorted([value for key, value in json.loads(line).items() if not key.startswith("@")] for line in lines)


def are_same(ours: list[list[Any]], theirs: list[list[Any]]) -> bool:
    def is_close(a: object, b: object) -> bool:
        return math.isclose(a, b, rel_tol=1e-6) if isinstance(a, float) and isinstance(b, float) else a == b

    return len(ours) == len(theirs) > 0 and all(
        len(a) == len(b) and all(map(is_close, a, b)) for a, b in zip(ours, theirs, strict=True)
    )


def busy_seconds(url: str, job: str, operator: str) -> float:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/jobs/{job}") as answer:
        vertex = next(vertex for vertex in json.load(answer)["vertices"] if operator in vertex["name"])
    return float(vertex["metrics"]["accumulated-busy-time"]) / 1000


def run(workload: str, passes: int, events: Path, home: str, folder: Path) -> dict[str, list[Pass]]:
    rules = folder / f"{workload}.epl"
    rules.write_text((BENCH / "schemas.epl").read_text() + WORKLOADS[workload].read_text())
    texts = {"epl": rules, "sql": BENCH / f"flink/{workload}.sql"}
    jobs = [(engine, folder / f"{workload}-{engine}-{number}") for number in range(passes) for engine in ENGINES]
    pids = ",".join(file.read_text().strip() for file in folder.glob("taskmanager-*.pid"))
    arguments = [argument for engine, out in jobs for argument in (texts[engine], out)]
    client: list[str | Path] = [f"{home}/bin/flink", "run", "--class", "FlinkBench", folder / "bench.jar"]
    told = output(*client, events, pids, *arguments, env=os.environ | {"FLINK_CONF_DIR": str(folder / "conf")})
    timed = [line.split()[1:] for line in told.splitlines() if line.startswith("timed ")]
    done: dict[str, list[Pass]] = {engine: [] for engine in ENGINES}
    for (engine, out), (job, ms, cpu_ms) in zip(jobs, timed, strict=True):
        done[engine].append(Pass(job, int(ms) / 1000, int(cpu_ms) / 1000, out))
    return done


def report(workload: str, count: int, done: dict[str, list[Pass]], url: str) -> bool:
    """Tells whether the rows agree and the target is met."""
    best = {engine: min(passes, key=lambda one: one.seconds) for engine, passes in done.items()}
    print(workload)
    for engine, one in best.items():
        times = ", ".join(f"{other.seconds:.1f}" for other in done[engine])
        cpu_us = one.cpu_seconds / count * 1e6
        print(
            f"  {ENGINES[engine]:<10}{count / one.seconds:>11,.0f} events/s  {cpu_us:5.2f} µs of CPU each  ({times} s)"
        )
    for operator in ("sequencer", "merger"):
        busy_us = busy_seconds(url, best["epl"].job, operator) / count * 1e6
        print(f"  the {operator} was busy for {busy_us:.2f} µs an event")
    expected = rows(best["sql"].rows)
    if not all(are_same(rows(one.rows), expected) for one in done["epl"]):
        print("  the rows differ")
        return False
    ratio = best["sql"].seconds / best["epl"].seconds
    print(f"  {len(expected):,} rows agree; Wayside is {ratio:.1f}x as fast, and the target is {TARGET}x")
    return ratio >= TARGET


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS, help="run one workload")
    parser.add_argument("--events", type=int, default=4_000_000, help="the length of the input (default: %(default)s)")
    parser.add_argument("--passes", type=int, default=2, help="take the best of this many (default: %(default)s)")
    parser.add_argument("--jar", type=Path, help="use this jar of Wayside's, and build none")
    args = parser.parse_args()
    if min(args.events, args.passes) < 1:
        parser.error("--events and --passes must be 1 or more")
    home, jar, events = output(SCRIPT, "home"), args.jar or output(SCRIPT, "jar"), positions(args.events)
    with tempfile.TemporaryDirectory() as name, cluster(folder := Path(name)) as url:
        classes, source = folder / "classes", BENCH / "flink/FlinkBench.java"
        output("javac", "-proc:none", "-cp", f"{jar}:{home}/lib/*", "-d", classes, source)
        output("jar", "--update", "--file", shutil.copy(jar, folder / "bench.jar"), "-C", classes, ".")
        workloads = [args.only] if args.only else list(WORKLOADS)
        met = [report(one, args.events, run(one, args.passes, events, home, folder), url) for one in workloads]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
