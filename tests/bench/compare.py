"""Times a whole training step of ddrun beside the same model in PyTorch.

Each contender is a process of its own, so that its peak memory is its own. They take turns, one
step each, so that whatever else the machine is doing slows them all alike.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict

TORCH_MODES = {
    "cpu": ("eager", "channels-last", "compiled", "compiled channels-last"),
    "cuda": ("eager", "channels-last", "compiled channels-last"),
}
PRUNED = {"masked": "ddrun, mag 0.5", "narrow": "ddrun, l1_struc 0.5"}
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


def print_comparison(ours: Contender, variants: list[Contender], rivals: list[Contender]) -> None:
    peaks = {contender: int(contender.ask("peak")) for contender in (ours, *variants, *rivals)}
    print(f"\n{'':32}{'median ms':>10}{'fastest':>10}{'slowest':>10}{'peak MB':>10}")
    for contender, peak in peaks.items():
        times = (contender.median(), min(contender.seconds), max(contender.seconds))
        print(f"{contender.name:32}{''.join(f'{1e3 * t:10.2f}' for t in times)}{peak / 1e6:10.0f}")
    if variants:
        print()
    for contender in variants:
        rounds = zip(ours.seconds, contender.seconds, strict=True)
        speed = statistics.median(dense / other for dense, other in rounds)
        print(f"{contender.name}: {speed:.2f}x the speed of the dense step")
    if not rivals:
        return
    fastest, leanest = min(rivals, key=Contender.median), min(rivals, key=peaks.__getitem__)
    print(f"\nspeed:  {fastest.median() / ours.median():.2f}x the fastest, {fastest.name}")
    print(f"memory: {peaks[ours] / peaks[leanest]:.2f}x the leanest, {leanest.name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench_step", help="the program built from step.c")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--device", choices=TORCH_MODES, default="cpu", help="cuda is in bf16")
    parser.add_argument("--alone", action="store_true", help="leave PyTorch out")
    parser.add_argument("--dense", action="store_true", help="leave the pruned steps out")
    parser.add_argument("--scaling", action="store_true", help="add ddrun on one thread")
    parser.add_argument("--eager", action="store_true", help="leave compiled PyTorch out")
    parser.add_argument("--model", choices=["ddnet", "vgg16"], default="ddnet")
    options = parser.parse_args()
    size = [options.device, *map(str, (options.batch, options.side, options.threads))]
    size += [] if options.model == "ddnet" else [options.model]

    ours = Contender("ddrun", [options.bench_step, *size])
    variants = [
        Contender(name, [options.bench_step, *size, kind])
        for kind, name in PRUNED.items()
        if not options.dense and options.model == "ddnet"
    ]
    if options.scaling:
        variants.insert(
            0, Contender("ddrun, one thread", [options.bench_step, *size[:3], "1", *size[4:]])
        )
    rivals = [
        Contender(f"PyTorch {mode}", [sys.executable, "-m", "tests.bench.torch_step", mode, *size])
        for mode in TORCH_MODES[options.device]
        if not options.alone and not (options.eager and "compiled" in mode)
    ]
    print(
        f"A {options.model} training step at {options.batch}x{options.side}x{options.side}, "
        f"{'bf16' if options.device == 'cuda' else 'fp32'}, "
        f"{options.threads} threads, {options.rounds} rounds\n"
        f"{'; '.join(contender.description for contender in (ours, *rivals[:1]))}"
    )
    for contender in (ours, *variants, *rivals):
        print(f"warming up {contender.name}", file=sys.stderr)
        for _ in range(WARM_UP_STEPS):
            contender.ask("step")
    for _ in range(options.rounds):
        for contender in (ours, *variants, *rivals):
            contender.seconds.append(float(contender.ask("step")))
    print_comparison(ours, variants, rivals)
    for contender in (ours, *variants[-1:]):
        print_kernels(contender)
    for contender in (ours, *variants, *rivals):
        contender.process.communicate()


if __name__ == "__main__":
    main()
