"""Builds and runs the two engines. What is slow to make and does not change is kept under target/benchmark."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import generate

BENCH = Path(__file__).resolve().parent
WORK = BENCH.parent / "target" / "benchmark"
SCHEMAS = BENCH / "schemas.epl"

COLLECTORS = {"default": [], "parallel": ["-XX:+UseParallelGC"]}


class Failure(Exception):
    """A step could not be done."""


@dataclass(frozen=True)
class Timing:
    """The best of several passes, and what else that way of running can tell."""

    seconds: float
    rows: int | None = None
    peak_bytes: int | None = None
    collector: str | None = None


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def call(*command: object) -> str:
    """Returns a program's standard output. Its standard error is ours."""
    words = [str(word) for word in command]
    if not shutil.which(words[0]):
        raise Failure(f"`{words[0]}` was not found; bench/README.md lists what is needed")
    done = subprocess.run(words, stdout=subprocess.PIPE, text=True, cwd=BENCH, check=False)
    if done.returncode != 0:
        raise Failure(f"`{Path(words[0]).name}` ended with status {done.returncode}\n{done.stdout}".strip())
    return done.stdout


def kept(name: str, sources: Sequence[object], make: Callable[[Path], object]) -> Path:
    """The file or folder that `make` writes. It is made again when a source changes: a file's bytes, or else text."""
    digest = hashlib.sha256()
    for source in sources:
        digest.update(source.read_bytes() if isinstance(source, Path) else str(source).encode())
        digest.update(b"\0")
    path = WORK / f"{digest.hexdigest()[:12]}-{name}"
    if not path.exists():
        say(f"making {name}")
        WORK.mkdir(parents=True, exist_ok=True)
        # An interrupted run must not leave half a file under the final name.
        draft = path.with_name(f"{path.name}.draft")
        make(draft)
        draft.rename(path)
    return path


class Input:
    def __init__(self, count: int) -> None:
        self.count = count
        self.folder = kept(f"input-{count}", [BENCH / "generate.py"], lambda path: generate.write(path, count))
        self.events = self.folder / "events.jsonl"

    def workload(self, name: str) -> Path:
        written = BENCH / "workloads" / f"{name}.epl"
        return written if written.exists() else self.folder / written.name


class Wayside:
    def __init__(self, data: Input, profile: str, with_command: bool) -> None:
        self.data = data
        packages = ["--package=wayside-bench", *(["--package=wayside"] if with_command else [])]
        log = call("cargo", "build", f"--profile={profile}", "--message-format=json-render-diagnostics", *packages)
        built = (message for message in map(json.loads, log.splitlines()) if message.get("executable"))
        self.programs: dict[str, str] = {message["target"]["name"]: message["executable"] for message in built}

    def in_memory(self, names: Sequence[str], passes: int, rows: Path | None) -> dict[str, Timing | Failure]:
        """Times all the workloads in one process. One more pass writes the rows of each to NAME.jsonl in `rows`."""
        options = [f"--passes={passes}", *([f"--rows={rows}"] if rows else [])]
        files = [self.data.events, SCHEMAS, *map(self.data.workload, names)]
        reports = map(json.loads, call(self.programs["wayside-bench"], "memory", *options, *files).splitlines())
        return {
            name: Failure(report["error"]) if "error" in report else Timing(**report)
            for name, report in zip(names, reports, strict=True)
        }

    def from_file(self, name: str | None, passes: int, rows: Path | None, workers: int = 1) -> Timing:
        """Times `wayside run`, without a name on no workload. One more pass writes the rows to NAME.jsonl in `rows`."""
        rules = [SCHEMAS, *([self.data.workload(name)] if name else [])]
        command = [self.programs["wayside"], "run", *rules, "--input", self.data.events]
        command += ["--time=ts", "--lateness=0", f"--workers={workers}"]
        options = [f"--passes={passes}", *([f"--rows={rows}/{name}.jsonl"] if rows else [])]
        return Timing(**json.loads(call(self.programs["wayside-bench"], "process", *options, "--", *command)))


class Esper:
    def __init__(self, data: Input) -> None:
        self.data = data
        given = os.environ.get("ESPER_CLASSPATH")
        # Programs run in another folder than the user's.
        jars = os.pathsep.join(map(os.path.abspath, given.split(os.pathsep))) if given else self.ask_maven()
        source = BENCH / "EsperBench.java"
        classes = kept("esper-driver", [source, jars], lambda path: call("javac", "-cp", jars, "-d", path, source))
        self.classpath = f"{classes}{os.pathsep}{jars}"

    @staticmethod
    def ask_maven() -> str:
        pom = BENCH / "pom.xml"

        def resolve(path: Path) -> None:
            call("mvn", "-B", "-q", "-f", pom, "dependency:build-classpath", f"-Dmdep.outputFile={path}")

        try:
            return kept("esper-classpath", [pom], resolve).read_text().strip()
        except Failure as failure:
            advice = "Maven could not get Esper; set ESPER_CLASSPATH, or pass --no-esper"
            raise Failure(f"{failure}\n{advice}") from None

    def driver(self, *arguments: object, flags: Sequence[str] = ()) -> str:
        return call("java", *flags, "-cp", self.classpath, "EsperBench", *arguments)

    def compiled(self, name: str) -> Path:
        epl = [SCHEMAS, self.data.workload(name)]
        return kept(f"esper-{name}.jar", [self.classpath, *epl], lambda path: self.driver("compile", path, *epl))

    def rows(self, name: str) -> Path:
        jar, events = self.compiled(name), self.data.events
        sources = [jar.name, self.data.folder.name]
        return kept(f"esper-{name}.jsonl", sources, lambda path: self.driver("rows", jar, events, path))

    def time(self, mode: str, name: str, passes: int) -> Timing:
        """The better of the collectors. Each gets a JVM of its own, whose JIT compiler sees no other workload."""
        heap_gb = max(2, -(-self.data.count // 1_000_000))
        heap = [f"-Xms{heap_gb}g", f"-Xmx{heap_gb}g", "-XX:+AlwaysPreTouch"]
        timings = []
        for collector, flags in COLLECTORS.items():
            report = self.driver(mode, self.compiled(name), self.data.events, passes, flags=heap + flags)
            timings.append(Timing(**json.loads(report), collector=collector))
        return min(timings, key=lambda timing: timing.seconds)
