"""enhance's speed beside PyTorch's and ONNX Runtime's, and its memory against the slices."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import safetensors.torch
import tifffile
import torch

from tests.torch_ddnet import DDNet

THREADS = len(os.sched_getaffinity(0))
SLICES, ROUNDS = 40, 11
RIVAL_SLICES = 5
TRAIN = "epochs=1", "data.phantoms=2", "data.size=32", "residual=true", "eval_stats=running"
PRUNED = {
    "l1_struc-0.5": "prune.type=l1_struc",
    "mag-0.5": "prune.type=mag",
    "mag-0.9": "prune.type=mag prune.amount=0.9",
    "mag-0.95": "prune.type=mag prune.amount=0.95",
}
# Each is a run, and the eval_stats that it is applied with.
Case = tuple[str, str]
CASES = [(run, "running") for run in ("dense", *PRUNED)]
CASES += [(run, "slice") for run in ("dense", "mag-0.9", "mag-0.95")]


def enhance(ddrun: Path, folder: Path, case: Case, slices: int, side: int) -> tuple[float, float]:
    """The whole command's seconds, and its peak in MB."""
    noise = np.random.default_rng(0).integers(-1000, 1000, (side, side), "i2")
    tifffile.imwrite(folder / "in.tif", np.broadcast_to(noise, (slices, side, side)))
    run, stats = case
    words = f"enhance {run} in.tif -o out.tif --overwrite device=cpu eval_stats={stats}".split()
    # Through GNU time's small process, as a child's peak starts from its parent's.
    command = "/usr/bin/time", "-f", "%M", ddrun, *words, f"threads={THREADS}"
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    return time.perf_counter() - started, int(done.stderr.split()[-1]) * 1024 / 1e6


def rate_of(apply: Callable[[], object]) -> float:
    """Of the network alone, once it is warm."""
    apply()
    started = time.perf_counter()
    for _ in range(RIVAL_SLICES):
        apply()
    return RIVAL_SLICES / (time.perf_counter() - started)


def rivals(folder: Path) -> dict[str, Callable[[], object]]:
    """With the dense run's weights."""
    torch.set_num_threads(THREADS)
    model = DDNet(residual=True).eval()
    model.load_state_dict(safetensors.torch.load_file(folder / "dense.safetensors"))
    image = torch.rand(1, 1, 512, 512)
    torch.onnx.export(model, (image,), folder / "dense.onnx", input_names=["image"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(folder / "dense.onnx", options, ["CPUExecutionProvider"])
    model = model.to(memory_format=torch.channels_last)
    return {
        f"PyTorch {torch.__version__}": torch.inference_mode()(lambda: model(image)),
        f"ONNX Runtime {onnxruntime.__version__}": lambda: session.run(
            None, {"image": image.numpy()}
        ),
    }


def median_ratio(rates: list[float], others: list[float]) -> float:
    """Of those from the same round, which the machine's other users slowed alike."""
    return statistics.median(a / b for a, b in zip(rates, others, strict=True))


def main(ddrun: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["DDRUN_RESULTS"] = str(folder / "results")
        (folder / "spec.yaml").write_text("device: cpu\n")
        for words in (
            ("run", "spec.yaml", "name=dense", *TRAIN),
            *(
                ("run", "spec.yaml", f"name={name}", *TRAIN, "retrain=1", *pruning.split())
                for name, pruning in PRUNED.items()
            ),
            ("export", "dense", "-o", "dense.safetensors"),
        ):
            subprocess.run((ddrun, *words), cwd=folder, check=True, capture_output=True)
        others = rivals(folder)
        rates: dict[Case | str, list[float]] = {name: [] for name in (*CASES, *others)}
        peaks = {}
        for _ in range(ROUNDS):
            for case in CASES:
                seconds, peaks[case] = enhance(ddrun, folder, case, SLICES, 512)
                rates[case].append(SLICES / seconds)
            for rival, apply in others.items():
                rates[rival].append(rate_of(apply))
        print(f"\nSlices of 512 x 512 a second, on {THREADS} threads; ours with start-up and files")
        medians = {name: statistics.median(values) for name, values in rates.items()}
        for (run, stats), peak in peaks.items():
            rate = medians[run, stats]
            ratio = median_ratio(rates[run, stats], rates["dense", stats])
            print(f"enhance, {run}, {stats}: {rate:.2f}, {ratio:.2f}x dense, in {peak:.0f} MB")
        for rival in others:
            ratio = median_ratio(rates["dense", "running"], rates[rival])
            print(f"{rival}: {medians[rival]:.2f}; dense is {ratio:.2f}x that")
        for slices in 500, 5000:
            peak = enhance(ddrun, folder, ("l1_struc-0.5", "running"), slices, 64)[1]
            print(f"enhance, {slices} slices of 64 x 64: {peak:.1f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
