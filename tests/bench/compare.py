"""Times a whole training step of DDNet beside the same model in PyTorch."""

import argparse
import os
import statistics
import sys

from tests.bench.contest import TORCH_MODES, Contender, print_kernels, race

PRUNED = {"masked": "ddrun, mag 0.5", "narrow": "ddrun, l1_struc 0.5"}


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
    race((ours, *variants, *rivals), options.rounds)
    print_comparison(ours, variants, rivals)
    for contender in (ours, *variants[-1:]):
        print_kernels(contender)
    for contender in (ours, *variants, *rivals):
        contender.process.communicate()


if __name__ == "__main__":
    main()
