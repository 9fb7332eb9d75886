"""Packs a results folder as a released ddrun writes it, with its data, for test_upgrade.py.

python -m tests.e2e.released_results RELEASED_DDRUN tests/e2e/results-version-3.tar.gz
"""

import hashlib
import json
import shutil
import signal
import sys
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

from tests.e2e.cohorts import SOFT_1MM, SOFT_3MM, Cohort, write_splits
from tests.e2e.test_resume import stop_after
from tests.e2e.user import User, write_pairs

HOME = Path("/tmp/study")
# Pruned at once to a twentieth of its channels, a checkpoint is nearly all zeros, and packs small.
NARROW = "epochs=0 retrain=12 prune.type=l1_struc prune.amount=0.95"
MASKED = "epochs=0 retrain=12 prune.type=mag prune.amount=0.99 gr_mode=max-autotune"
PATCHES = "residual=true data.normalize=window eval_stats=running data.patch=32 batch_size=2"
FINISHED = {"bare": "data.dir=ct epochs=1", "patches": f"data.dir=ct epochs=1 {PATCHES}"}
STOPPED = {
    "plain": f"data.dir=ct {NARROW}",
    "residual": f"data.dir=ct {NARROW} {PATCHES}",
    "masked": f"data.dir=ct {MASKED} {PATCHES}",
    "overlapping": f"data.dir=leaky {NARROW}",
    "resplit": f"data.dir=thicknesses {NARROW}",
    "classifier": "data.dir=digits model=lenet width=2 epochs=100",
}


def write_data(folder: Path) -> None:
    write_pairs(folder / "ct", (48, 48))
    write_splits(folder / "leaky", "{who}/{slice}.tif", train=["L067", "L096"], val=["L067"])
    Cohort("{HQ}/{who}_{mm}mm/{slice}", "tif", (SOFT_3MM, SOFT_1MM)).write(folder / "thicknesses")
    rng = np.random.default_rng(0)
    for split, count in (("train", 10), ("test", 2)):
        for number in range(2 * count):
            path = folder / f"digits/{split}/{number % 2}/{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(64 * rng.integers(0, 2 + number % 2, (16, 16), "u1")).save(path)


def record_stopped(user: User, name: str, settings: str) -> dict[str, object]:
    """What the release makes of the run as it stopped, and what it records if it is not stopped."""
    words = "run", "spec.yaml", f"name={name}", *settings.split()
    user(*words, "--results", "unbroken")
    epochs = user.rows("show", name, "--epochs", "--results", "unbroken")
    user.results = user.folder / name
    stop_after(user, '"epoch":1', signal.SIGTERM, *words, "--results", name)
    shutil.copytree(user.results / "runs", user.folder / "results/runs", dirs_exist_ok=True)
    if name == "residual":
        user("enhance", name, "ct/test/LQ/a.tif", "-o", "enhanced.tif")
    return {
        "export": hashlib.sha256(user.export(name)).hexdigest(),
        "losses": [epoch["train_loss"] for epoch in epochs],
    }


def main(program: str, archive: str) -> None:
    HOME.mkdir()
    with User(Path(program).resolve(), HOME) as user:
        write_data(HOME)
        user.write("spec.yaml", "threads: 1\ndevice: cpu\n")
        for name, settings in FINISHED.items():
            user("run", "spec.yaml", f"name={name}", *settings.split())
        for checkpoint in HOME.glob("results/runs/*/*.ckpt"):
            checkpoint.unlink()
        expected = {name: record_stopped(user, name, words) for name, words in STOPPED.items()}
        user.write("expected.json", json.dumps(expected))
        user("ls")
    kept = [
        "ct",
        "leaky",
        "thicknesses",
        "digits",
        "results",
        "spec.yaml",
        "expected.json",
        "enhanced.tif",
    ]
    with tarfile.open(archive, "w:gz") as tar:
        for path in sorted(path for top in kept for path in (HOME / top, *(HOME / top).rglob("*"))):
            if path.is_file() and path.name not in ("previous.ckpt", "best.ckpt", "sample.png"):
                tar.add(path, path.relative_to(HOME))
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main(*sys.argv[1:])
