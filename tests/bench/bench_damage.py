"""How long ddrun takes, and how much memory, over seeded damage to files of every format.

With TESTDATA set, the files of its ct/formats are damaged too.
"""

import argparse
import os
import random
import sys
import tempfile
from pathlib import Path

from pydicom import uid

from tests.bench.measure import measure
from tests.e2e import scans

MOST_SECONDS, MOST_MB = 1, 200


def sound_files(folder: Path) -> list[Path]:
    stack = scans.volumes(3, shape=(256, 256))[0]
    syntaxes = [*scans.CODECS, uid.RLELossless, uid.DeflatedExplicitVRLittleEndian]
    files = [scans.write_dicom(folder / f"{i}.dcm", stack, 0, s) for i, s in enumerate(syntaxes)]
    files += [scans.write_nifti(folder / name, stack) for name in ("a.nii", "a.nii.gz")]
    files += [scans.write_png(folder / "a.png", stack[0])]
    files += [scans.write_tiff(folder / "a.tif", stack, compression="zlib", tile=(64, 64))]
    if os.environ.get("TESTDATA"):
        real = Path(os.environ["TESTDATA"], "ct/formats").iterdir()
        files += sorted(path for path in real if path.suffix != ".tsv")
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ddrun")
    parser.add_argument("--rounds", type=int, default=40, help="for each file")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    results, faults = [], 0
    with tempfile.TemporaryDirectory() as name:
        for sound in sound_files(Path(name)):
            data, damaged = sound.read_bytes(), Path(name, f"damaged-{sound.name}")
            for number in range(options.rounds):
                damaged.write_bytes(scans.mutate(data, rng))
                cost = measure([options.ddrun, "data", "inspect", str(damaged)])
                results.append(cost)
                clear = cost.status == 0 or (cost.status == 2 and damaged.name in cost.messages)
                if not clear or cost.cpu_seconds > MOST_SECONDS or cost.peak_mb > MOST_MB:
                    faults += 1
                    print(f"{sound.name}, round {number}: {cost}")
    refused = sum(cost.status == 2 for cost in results)
    print(
        f"{len(results)} damaged files, {refused} refused by name, {faults} faults; at worst "
        f"{max(cost.cpu_seconds for cost in results):.2f} s of CPU and "
        f"{max(cost.peak_mb for cost in results):.0f} MB"
    )
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
