"""The stream loader, for each way of storing slices: its peak memory with few slices and with ten
times as many, and the share of an epoch of whole 512 x 512 slices that is spent waiting for it."""

import argparse
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from pydicom import uid

from tests.bench.measure import measure
from tests.e2e import scans

FEW, MANY, PER_PATIENT = 500, 5000, 250
SMALL_SIDE, WHOLE_SIDE, WHOLE_SLICES = 128, 512, 12
MOST_WAIT, MOST_BYTES_A_PAIR = 0.02, 2048

Writer = Callable[[Path, np.ndarray], object]
WRITERS: dict[str, Writer] = {
    "TIFF": lambda to, stack: [scans.write_tiff(to / f"{i}.tif", x) for i, x in enumerate(stack)],
    "DICOM": scans.write_series,
    "multi-frame JPEG-LS": lambda to, stack: scans.write_dicom(
        to / "scan.dcm", stack, syntax=uid.JPEGLSLossless
    ),
    "nii.gz": lambda to, stack: scans.write_nifti(to / "scan.nii.gz", stack),
}


def write_patient(folder: Path, write: Writer, slices: int, side: int, seed: int) -> None:
    for dose, stack in zip(("LQ", "HQ"), scans.volumes(slices, seed, (side, side)), strict=True):
        write(folder / dose, stack)


def run(ddrun: str, folder: Path, *settings: str) -> tuple[float, float]:
    """The peak in MB, and the share of the epoch that was spent waiting."""
    (folder / "spec.yaml").write_text("{epochs: 1, loader: stream, device: cpu, data.dir: ct}")
    with tempfile.TemporaryDirectory() as results:
        cost = measure([ddrun, "run", str(folder / "spec.yaml"), *settings, "--results", results])
        if cost.status:
            sys.exit(cost.messages)
        with closing(sqlite3.connect(f"{results}/results.db")) as db:
            (wait,) = db.execute("SELECT data_wait_seconds / train_seconds FROM epochs").fetchone()
    return cost.peak_mb, wait


def peaks_mb(ddrun: str, folder: Path, write: Writer) -> list[float]:
    """Patches keep the epochs short, and every slice is still read whole."""
    write_patient(folder / "patient", write, PER_PATIENT, SMALL_SIDE, 0)
    write_patient(folder / "ct/val", write, 2, SMALL_SIDE, MANY)
    (folder / "ct/train").mkdir()
    peaks = []
    for patient in range(1, MANY // PER_PATIENT + 1):
        (folder / f"ct/train/{patient}").symlink_to(folder / "patient")
        if patient * PER_PATIENT in (FEW, MANY):
            peaks.append(run(ddrun, folder, "data.patch=32", "batch_size=10")[0])
    return peaks


def waiting(ddrun: str, folder: Path, write: Writer) -> float:
    write_patient(folder / "ct/train", write, WHOLE_SLICES, WHOLE_SIDE, 0)
    write_patient(folder / "ct/val", write, 1, SMALL_SIDE, MANY)
    return run(ddrun, folder)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ddrun")
    parser.add_argument("--only", choices=WRITERS)
    options = parser.parse_args()
    pair_bytes = 2 * 4 * SMALL_SIDE**2
    print(f"{'':20} {FEW:>5} pairs {MANY:>5} pairs  bytes a pair (doll: {pair_bytes})  waiting")
    met = True
    for name in [options.only] if options.only else WRITERS:
        with tempfile.TemporaryDirectory() as folder:
            few, many = peaks_mb(options.ddrun, Path(folder, "small"), WRITERS[name])
            wait = waiting(options.ddrun, Path(folder, "whole"), WRITERS[name])
        growth = (many - few) * 2**20 / (MANY - FEW)
        print(f"{name:20} {few:8.1f} MB {many:8.1f} MB {growth:28.0f} {wait:8.2%}", flush=True)
        met = met and growth < MOST_BYTES_A_PAIR and wait < MOST_WAIT
    sys.exit(not met)


if __name__ == "__main__":
    main()
