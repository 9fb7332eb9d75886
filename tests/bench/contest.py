"""Races between training steps.

Each contender is a process of its own, so that its peak memory is its own. They take turns, one
step each, so that whatever else the machine is doing slows them all alike. serve.h has the requests
that they answer.
"""

import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence

TORCH_MODES = {
    "cpu": ("eager", "channels-last", "compiled", "compiled channels-last"),
    "cuda": ("eager", "channels-last", "compiled channels-last"),
}
WARM_UP_STEPS = 3
# OpenMP threads spin for a moment after their work, which must not fall in the next one's turn.
SETTLE_SECONDS = 0.05


class Contender:
    def __init__(self, name: str, command: list[str]) -> None:
        self.name = name
        self.seconds: list[float] = []
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        self.description = self.answer()

    def answer(self) -> str:
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"{self.name} failed, so there is no fair comparison")
        return line.strip()

    def ask(self, request: str) -> str:
        time.sleep(SETTLE_SECONDS)
        print(request, file=self.process.stdin)
        return self.answer()

    def median(self) -> float:
        return statistics.median(self.seconds)


def race(contenders: Sequence[Contender], rounds: int) -> None:
    for contender in contenders:
        print(f"warming up {contender.name}", file=sys.stderr)
        for _ in range(WARM_UP_STEPS):
            contender.ask("step")
    for _ in range(rounds):
        for contender in contenders:
            contender.seconds.append(float(contender.ask("step")))


def print_kernels(ours: Contender, repeats: int = 5, shown: int = 10) -> None:
    totals: dict[str, list[float]] = defaultdict(lambda: [0, 0.0, 0.0])
    steps = [json.loads(ours.ask("kernels")) for _ in range(repeats)]
    for timings in zip(*steps, strict=True):
        total = totals[timings[0]["kernel"]]
        total[0] += 1
        total[1] += statistics.median(timing["seconds"] for timing in timings)
        total[2] += timings[0]["flops"]
    rows = sorted(totals.items(), key=lambda row: -row[1][1])
    rest = [sum(column) for column in zip(*(total for _, total in rows[shown:]), strict=True)]
    print(f"\n{'kernel of ' + ours.name:36}{'calls':>7}{'ms':>9}{'GFLOP/s':>9}")
    for name, (calls, seconds, flops) in [*rows[:shown], ("all others", [*rest[:2], 0])]:
        rate = f"{flops / seconds / 1e9:9.0f}" if flops else ""
        print(f"{name:36}{calls:7}{1e3 * seconds:9.2f}{rate}")
    print(f"their operands come to {sum(call['bytes'] for call in steps[0]) / 1e9:.2f} GB")
