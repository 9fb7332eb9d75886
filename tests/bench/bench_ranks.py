"""Images a second of two one-thread ranks, as a ratio to one's. The two take turns."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

SPEC = "epochs: 1\nthreads: 1\ndevice: cpu\n"


def train(ddrun: Path, folder: str, *settings: str) -> dict[str, float]:
    def ask(*words: str) -> str:
        command = [ddrun, *words, "--results", "results", "--format", "json"]
        return subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout.decode()

    ask("run", "spec.yaml", *settings, "--again")
    return json.loads(ask("show", "last", "--epochs"))[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ddrun", type=Path)
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    epochs: dict[int, list[dict[str, float]]] = {1: [], 2: []}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "spec.yaml").write_text(SPEC)
        for _ in range(options.rounds):
            for ranks, rows in epochs.items():
                data = f"data.phantoms={ranks * options.steps}", f"data.size={options.side}"
                rows.append(train(options.ddrun.resolve(), folder, f"ranks={ranks}", *data))

    print(f"\nOne-thread ranks at {options.side}x{options.side}, {options.rounds} rounds")
    rates = {ranks: [row["images_per_second"] for row in rows] for ranks, rows in epochs.items()}
    for ranks, values in rates.items():
        spread = f"{min(values):.3f} to {max(values):.3f}"
        print(f"{ranks}: {statistics.median(values):.3f} images/s ({spread})")
    ratio = statistics.median(two / one for one, two in zip(*rates.values(), strict=True))
    step = statistics.median(row["slowest_comm_seconds"] for row in epochs[2]) / options.steps
    print(
        f"two ranks: {ratio:.2f}x one; the slower spends {1e3 * step:.1f} ms a step communicating"
    )


if __name__ == "__main__":
    main()
