"""One stage of gpu-check, and the process that carries it out."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.bench.contest import UNAVAILABLE

ROOT = Path(__file__).resolve().parents[2]
PASSED, FAILED, SKIPPED, NOT_REACHED = "passed", "FAILED", "skipped", "not reached"
KEPT_CHARACTERS = 20000

Command = list[str | Path]


@dataclass
class Stage:
    name: str
    command: Command
    limit_seconds: float = 120
    runs_alone: bool = False  # It is timed, or needs much of the GPU's memory.
    skipped_because: str = ""
    preparation: "Stage | None" = None  # This runs in the background, and must pass first.


@dataclass
class Outcome:
    result: str = NOT_REACHED
    finding: str = ""
    seconds: str = ""
    gpu: str = ""
    output: str = ""


def end_of(path: Path) -> str:
    return path.read_text(errors="replace")[-KEPT_CHARACTERS:].rstrip()


class Attempt:
    """A running stage. All its processes are in one group, and its files in one folder."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.temporary = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.folder = Path(self.temporary.name)
        environment = {"NCCL_DEBUG": "INFO", **os.environ, "PYTHONUNBUFFERED": "1"}
        environment["NCCL_DEBUG_FILE"] = f"{self.folder}/nccl-%p.log"
        environment["TMPDIR"] = str(self.folder)
        # The guard kills the group when its input closes, as it does even if the check is killed.
        # It starts first, and the stage names its own group, so no stage ever runs unguarded.
        self.guard = subprocess.Popen(
            ["sh", "-c", 'read -r group || exit; read -r _; kill -s KILL -- "-$group"'],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        with (self.folder / "output").open("w") as output:
            self.process = subprocess.Popen(
                ["sh", "-c", 'echo $$ >&0; exec env "$@" </dev/null', "stage", *stage.command],
                cwd=ROOT,
                env=environment,
                stdin=self.guard.stdin,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.started = time.monotonic()
        self.paused_at: float | None = None

    def seconds(self) -> float:
        return (self.paused_at or time.monotonic()) - self.started

    def set_paused(self, paused: bool) -> None:
        if paused == bool(self.paused_at):
            return
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGSTOP if paused else signal.SIGCONT)
        self.started = time.monotonic() - self.seconds()
        self.paused_at = time.monotonic() if paused else None

    def is_over(self) -> bool:
        return self.process.poll() is not None or self.seconds() > self.stage.limit_seconds

    def finish(self) -> Outcome:
        """Ends the stage, whether or not it is over."""
        status, seconds = self.process.poll(), self.seconds()
        self.guard.communicate()
        with suppress(subprocess.TimeoutExpired):  # A process can be stuck in the GPU's driver.
            self.process.wait(2)
        output = end_of(self.folder / "output")
        last_line = output.rpartition("\n")[2]
        if status is None and seconds <= self.stage.limit_seconds:
            result, finding = NOT_REACHED, "the check ended while it was running"
        elif status is None:
            result, finding = FAILED, f"it ran past its limit of {self.stage.limit_seconds:g} s"
        elif status == 0:
            result, finding = PASSED, last_line if self.stage.runs_alone else ""
        elif status == UNAVAILABLE:
            result, finding = SKIPPED, last_line
        else:
            result, finding = FAILED, f"status {status}: {last_line}"
        if result != PASSED:
            for log in sorted(self.folder.glob("nccl-*.log"), key=os.path.getmtime)[-2:]:
                output += f"\n\nNCCL's log, {log.name}:\n{end_of(log)}"
        self.temporary.cleanup()
        return Outcome(result, finding, f"{seconds:.0f}", output=output)
