"""What one command costs, with the helpers that it starts."""

import subprocess
import tempfile
from dataclasses import dataclass


@dataclass
class Cost:
    status: int
    cpu_seconds: float
    peak_mb: float  # of the largest process
    messages: str


def measure(command: list[str]) -> Cost:
    # A child of this process would start with Python's own memory as its peak.
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["time", "--quiet", "--format=%U %S %M", f"--output={report.name}", *command]
        done = subprocess.run(timed, capture_output=True, text=True, errors="replace", check=False)
        user, system, peak_kb = map(float, report.read().split())
    return Cost(done.returncode, user + system, peak_kb / 1024, done.stderr)
