"""The time from the command to the demo's first step."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DEMO = Path(__file__).resolve().parents[2] / "configs/demo.yaml"


def seconds_to_first_step(ddrun: Path) -> float:
    """With checkpoint_minutes=0, the second checkpoint follows the end of the first step."""
    with tempfile.TemporaryDirectory() as folder:
        command = ddrun, "run", DEMO, "device=cpu", "checkpoint_minutes=0", "--results", folder
        started = time.perf_counter()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while not any(Path(folder).glob("runs/*/previous.ckpt")):
                if process.poll() is not None:
                    sys.exit("the demo failed")
                time.sleep(0.01)
            seconds = time.perf_counter() - started
            process.kill()
    return seconds


if __name__ == "__main__":
    times = [seconds_to_first_step(Path(sys.argv[1]).resolve()) for _ in range(5)]
    print(f"\nthe demo's first step ends {statistics.median(times):.2f} s after its command")
