"""Times the query commands over results folders of up to 10,000 runs of 50 epochs.

python -m tests.bench.bench_queries build/bin/ddrun [FOLDER]

The runs are written under FOLDER, which may be on NFS, or else in a temporary folder.
"""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.e2e.journals import write_run

SIZES = 1_250, 2_500, 5_000, 10_000
REPEATS = 7
LIMIT_SECONDS = 0.5
COMMANDS = (
    "ls model=vgg16 test_psnr>40",
    "ls model=vgg16 test_psnr>40 --format json",
    "ls",
    "table --by model,prune.type,mp,lr --baseline retrain=0",
    "table --metrics psnr,val_psnr,images_per_second",
    "show last",
)
PRUNE_TYPES = None, "random_unstru", "mag", "l1_struc", "2:4"


def add_runs(results: Path, numbers: range) -> None:
    """Groups of five seeds, over a grid of models, pruning, precision and rates."""
    for number in numbers:
        prune_type = PRUNE_TYPES[number // 5 % 5]
        settings = {
            "seed": number % 5,
            "mp": ("false", "fp16")[number // 25 % 2],
            "model": ("ddnet", "vgg16")[number // 50 % 2],
            "lr": 1e-5 * (1 + number // 100),
            "epochs": 50,
        }
        if prune_type:
            settings |= {"epochs": 25, "retrain": 25, "prune.type": prune_type}
        status = "finished" if number % 97 else "diverged"
        noise = number * 0.618 % 1
        write_run(
            results,
            number,
            settings,
            status=status,
            epoch_seconds=1 + noise,
            test_psnr=39 + 2 * noise,
        )


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(program: str, results: Path, command: str) -> tuple[float, float]:
    """The seconds on the clock, and of the CPU."""
    started, cpu_before = time.perf_counter(), cpu_seconds()
    words = [program, *command.split(), "--results", str(results)]
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started, cpu_seconds() - cpu_before


def main(program: str, parent: str | None = None) -> int:
    medians = {}
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        results = Path(folder)
        print(f"{'runs':>6} {'seconds':>8} {'CPU':>6} {'us/run':>7}  command")
        for previous, size in zip((0, *SIZES), SIZES, strict=False):
            add_runs(results, range(previous, size))
            clock, cpu = measure(program, results, "show last")
            print(f"{size:6} {clock:8.3f} {cpu:6.3f} {'':7}  importing {size - previous} new runs")
            for command in COMMANDS:
                times = [measure(program, results, command) for _ in range(REPEATS)]
                clock, cpu = (statistics.median(series) for series in zip(*times, strict=True))
                medians[command] = clock
                print(f"{size:6} {clock:8.3f} {cpu:6.3f} {1e6 * cpu / size:7.1f}  {command}")
    slowest = max(medians, key=medians.__getitem__)
    verdict = "within" if medians[slowest] < LIMIT_SECONDS else "OVER"
    print(f"the slowest, {medians[slowest]:.3f} s, is {verdict} {LIMIT_SECONDS} s: {slowest}")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
