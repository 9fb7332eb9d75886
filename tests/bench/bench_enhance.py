"""enhance's speed beside PyTorch's on 512 x 512 slices, and its memory against their number."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
import torch

from tests.torch_ddnet import DDNet

THREADS = len(os.sched_getaffinity(0))
TRAIN = "epochs=1", "data.phantoms=2", "data.size=32", "residual=true", "eval_stats=running"


def enhance(ddrun: Path, folder: Path, run: str, slices: int, side: int) -> tuple[float, float]:
    """The whole command's seconds, and its peak in MB."""
    noise = np.random.default_rng(0).integers(-1000, 1000, (side, side), "i2")
    tifffile.imwrite(folder / "in.tif", np.broadcast_to(noise, (slices, side, side)))
    words = "enhance", run, "in.tif", "-o", "out.tif", "--overwrite", "device=cpu"
    # Through GNU time's small process, as a child's peak starts from its parent's.
    command = "/usr/bin/time", "-f", "%M", ddrun, *words, f"threads={THREADS}"
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    return time.perf_counter() - started, int(done.stderr.split()[-1]) * 1024 / 1e6


@torch.inference_mode()
def pytorch_rate(slices: int) -> float:
    """Of the network alone, once it is warm."""
    torch.set_num_threads(THREADS)
    model = DDNet(residual=True).eval().to(memory_format=torch.channels_last)
    image = torch.rand(1, 1, 512, 512)
    model(image)
    started = time.perf_counter()
    for _ in range(slices):
        model(image)
    return slices / (time.perf_counter() - started)


def main(ddrun: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["DDRUN_RESULTS"] = str(folder / "results")
        (folder / "spec.yaml").write_text("device: cpu\n")
        for run, pruning in ("dense", ()), ("pruned", ("prune.type=l1_struc", "retrain=1")):
            command = ddrun, "run", "spec.yaml", f"name={run}", *TRAIN, *pruning
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            seconds, peak = enhance(ddrun, folder, run, 20, 512)
            print(f"enhance, {run}: {20 / seconds:.2f} slices/s, {peak:.0f} MB, {THREADS} threads")
        print(f"PyTorch, dense: {pytorch_rate(10):.2f} slices/s")
        for slices in 500, 5000:
            peak = enhance(ddrun, folder, "pruned", slices, 64)[1]
            print(f"enhance, {slices} slices of 64 x 64: {peak:.1f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
