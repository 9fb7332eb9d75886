"""How DDNet's step scales with threads: timed up to this machine's cores, and counted beyond."""

import argparse
import json
import os
import statistics

from tests.bench.contest import Contender

# The words of bench-step before the threads, and after them.
STEPS = {
    "1x512x512": ("1 512", ""),
    "mag 0.9": ("1 512", "ddnet mag 0.9"),
    "4x64x64": ("4 64", ""),
}
COUNTED_THREADS = 16, 64


def timed_threads() -> list[int]:
    cores = len(os.sched_getaffinity(0))
    return sorted({cores, *(2**power for power in range(cores.bit_length()))})


def step_seconds(
    programs: list[tuple[str, int]], step: tuple[str, str], rounds: int
) -> list[float]:
    """Each is a sum of kernels' medians, since some part of a whole step is always delayed."""
    size, model = step
    contenders = [
        Contender(f"{threads} threads", [program, *f"cpu fp32 {size} {threads} {model}".split()])
        for program, threads in programs
    ]
    assert all(contender.description for contender in contenders)
    steps = [[json.loads(each.ask("kernels")) for each in contenders] for _ in range(rounds)]
    for contender in contenders:
        contender.process.communicate()
    return [
        sum(
            statistics.median(timing["seconds"] for timing in kernel)
            for kernel in zip(*own, strict=True)
        )
        for own in zip(*steps, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench_step", help="the program built from step.c")
    parser.add_argument("imagined_step", help="the same, with imagined_crew.c")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    programs = [(options.bench_step, threads) for threads in timed_threads()]
    programs += [(options.imagined_step, threads) for threads in COUNTED_THREADS]
    columns = [step_seconds(programs, step, options.rounds) for step in STEPS.values()]

    print(f"\n{'threads':16}" + "".join(f"{name + ' ms':>14}{'speed-up':>10}" for name in STEPS))
    for row, (program, threads) in enumerate(programs):
        label = f"{threads}, {'timed' if program == options.bench_step else 'counted'}"
        cells = (f"{1e3 * times[row]:14.2f}{times[0] / times[row]:9.2f}x" for times in columns)
        print(f"{label:16}{''.join(cells)}")
    print("A counted row gives each kernel the time of its longest part, so it is an upper bound.")


if __name__ == "__main__":
    main()
