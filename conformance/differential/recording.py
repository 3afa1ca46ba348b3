"""Records cases on Esper, and plays the recordings on Wayside."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from selects import UNORDERED

RECORDER = Path(__file__).parent.parent / "Recorder.java"
# Esper compiles each program to classes that run for a moment, which does not repay the optimising compiler.
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmn256m"]
RECORDING = "recorded.scenario"
# The recorder writes a file at a time, so a program on which Esper hangs costs only the cases of its file.
BATCH = 10
PATIENCE_SEC = 20


@dataclass
class Difference:
    # The case with Esper's rows, as far as the first step that differs.
    lines: list[str]
    # What `wayside test` says of that step.
    report: str

    def scenario(self, name: str) -> str:
        return "\n".join([f"case {name}", *(f"# {line}" for line in self.report.splitlines()), *self.lines, "", ""])


def run_recorder(classpath: str, batches: list[Path], done: Path, log: TextIO) -> None:
    """Records the batches in one JVM, which is ended if it takes too long over one of them."""
    with subprocess.Popen([*JAVA, "-cp", classpath, "Recorder", done, *batches], stderr=log) as java:
        finished = 0
        while java.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                if java.wait(PATIENCE_SEC):
                    raise SystemExit(f"the recorder failed: see {log.name}")
            before, finished = finished, sum((done / batch.name).exists() for batch in batches)
            if finished == before:
                java.kill()
                return


def record(cases: dict[str, list[str]], folder: Path) -> dict[str, str]:
    """Writes the folder's `RECORDING`. Returns the reason for each case that Esper left out."""
    classpath, work = os.environ["ESPER_CLASSPATH"], folder / "batches"
    shutil.rmtree(work, ignore_errors=True)
    (done := work / "done").mkdir(parents=True)
    subprocess.run(["javac", "-cp", classpath, "-d", work, RECORDER], check=True)
    names = list(cases)
    batches = {work / f"{i}.scenario": names[i : i + BATCH] for i in range(0, len(names), BATCH)}
    for path, batch in batches.items():
        path.write_text("".join("\n".join([f"case {name}", *cases[name], ""]) for name in batch))
    reasons: dict[str, str] = {}
    with (work / "esper.log").open("w") as log:
        waiting = list(batches)
        while waiting:
            run_recorder(f"{classpath}{os.pathsep}{work}", waiting, done, log)
            if waiting := [path for path in waiting if not (done / path.name).exists()]:
                reasons |= dict.fromkeys(batches[waiting.pop(0)], "Esper did not finish this one's batch")
    text = "".join((done / path.name).read_text() for path in batches if (done / path.name).exists())
    (folder / RECORDING).write_text(re.sub(rf"(?m)^>(?= \d+ {UNORDERED})", "~", text))
    return reasons | dict(re.findall(r"(?m)^FAILED (\S+): (.*)", Path(log.name).read_text()))


def play(wayside: str, path: Path) -> dict[str, Difference]:
    """The cases of a recording in which Wayside gives other rows, or an error."""
    run = subprocess.run([wayside, "test", path], capture_output=True, text=True, check=False)
    if not re.search(r"\d+ passed, \d+ failed", run.stdout):
        raise SystemExit(f"wayside test {path} did not finish:\n{run.stderr[-2000:]}")
    lines = path.read_text().splitlines()
    differences = {}
    for name, start, step, report in re.findall(
        r"(?m)^FAILED (\S+) \(.*:(\d+)\)\n  line (\d+): .*\n((?:    .*\n)*)", run.stdout
    ):
        end = int(step)
        while end < len(lines) and lines[end].startswith((">", "~", " ")):
            end += 1
        differences[name] = Difference(lines[int(start) : end], re.sub(r"(?m)^    ", "", report))
    return differences
