"""Times `ddrun data simulate` beside scikit-image's radon and iradon, at 512x512 and 720 views.

ddrun's time is that of the whole command, so it includes reading, noise and writing. scikit-image
is given its fastest case: float32, and only the circle within the square.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import skimage
import tifffile
from skimage.transform import iradon, radon

SIDE, VIEWS, PIXEL_MM, SLICES = 512, 720, 0.7, 8
RADIUS_MM = 150
TARGET = 5
DISTANCE_MM = PIXEL_MM * np.hypot(*(np.indices((SIDE, SIDE)) - (SIDE - 1) / 2))
DENSITY = np.clip((RADIUS_MM - DISTANCE_MM) / PIXEL_MM + 0.5, 0, 1).astype("f4")
INSIDE = DISTANCE_MM < 0.85 * RADIUS_MM


def cpu_seconds() -> float:
    users = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in users)


def by_scikit_image() -> tuple[int, np.ndarray]:
    angles = np.linspace(0, 180, VIEWS, endpoint=False)
    return 1, 1000 * iradon(radon(DENSITY, angles), angles, filter_name="shepp-logan") - 1000


def by_ddrun(program: str, folder: Path, threads: int, dose: float) -> tuple[int, np.ndarray]:
    options = {"views": VIEWS, "pixel-mm": PIXEL_MM, "threads": threads, "dose": dose}
    command = [
        program,
        "data",
        "simulate",
        folder / "water.tif",
        "-o",
        folder / "set",
        "--overwrite",
    ]
    command += [f"--{name}={value}" for name, value in options.items()]
    subprocess.run(command, check=True, capture_output=True)
    return SLICES, tifffile.imread(folder / "set/train/LQ/p001_0001.tif")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ddrun")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    cores = len(os.sched_getaffinity(0))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        water = np.round(1000 * DENSITY - 1000).astype("i2")
        tifffile.imwrite(folder / "water.tif", np.stack([water] * SLICES))
        contenders = {
            f"scikit-image {skimage.__version__}, no noise": by_scikit_image,
            "ddrun, full dose, 1 thread": lambda: by_ddrun(options.ddrun, folder, 1, 1),
            f"ddrun, quarter dose, {cores} threads": lambda: by_ddrun(
                options.ddrun, folder, cores, 0.25
            ),
        }
        rounds: dict[str, list[tuple[float, ...]]] = {name: [] for name in contenders}
        for _ in range(options.rounds):
            for name, scan in contenders.items():
                wall, cpu = time.perf_counter(), cpu_seconds()
                slices, image = scan()
                wall, cpu = (time.perf_counter() - wall) / slices, (cpu_seconds() - cpu) / slices
                rounds[name].append((wall, cpu, image[INSIDE].mean(), image[INSIDE].std()))

    print(f"A {2 * RADIUS_MM} mm water cylinder at {SIDE}x{SIDE} and {VIEWS} views, a slice\n")
    print(f"{'':34}{'seconds':>9}{'CPU s':>9}{'mean HU':>9}{'sd HU':>9}")
    medians = [list(map(statistics.median, zip(*rows, strict=True))) for rows in rounds.values()]
    for name, (wall, cpu, mean, deviation) in zip(rounds, medians, strict=True):
        print(f"{name:34}{wall:9.3f}{cpu:9.3f}{mean:9.2f}{deviation:9.2f}")
    theirs, alone, threaded = medians
    print(
        f"\nspeed: {theirs[0] / alone[0]:.1f}x on one thread ({theirs[1] / alone[1]:.1f}x by CPU "
        f"time), {theirs[0] / threaded[0]:.1f}x on {cores}\n"
        f"noise: {threaded[3] / alone[3]:.2f}x at a quarter of the dose"
    )
    if theirs[1] < TARGET * alone[1]:
        sys.exit(f"that is short of {TARGET}x")


if __name__ == "__main__":
    main()
