"""Checks ddrun on a real GPU, and writes one report: `make gpu-check`, or gpu-check in the bundle.

Each stage is a process of its own with a time limit, and a failure does not stop the rest.
TESTDATA=DIR adds the golden cases in DIR/golden. Only the timing of PyTorch needs any package.
"""

import argparse
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from array import array
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

BUDGET_SECONDS = 460
MAX_CHECKS_AT_ONCE = 6
ROOT = Path(__file__).resolve().parents[2]
# Seven images in threes, so that the rate, the step count and a short batch all change.
REPLAY_SPEC = "epochs: 3\ndecay: 0.1\nbatch_size: 3\ndevice: cuda\ndata: {phantoms: 7, size: 32}\n"
# Two full steps, of which the second is captured, and one in which a rank has no sample. With
# no learning, rounding cannot grow from step to step.
RANKS_SPEC = (
    "epochs: 1\nlr: 0\nsync_bn: true\nloss.ms_ssim: 0\ndevice: cuda\n"
    "data: {phantoms: 5, size: 32}\n"
)
SANITIZED_SPEC = "epochs: 1\nmp: bf16\ndevice: cuda\ndata: {phantoms: 2, size: 32}\n"


@dataclass
class Stage:
    name: str
    command: list[str | Path]
    limit_seconds: int = 60
    skipped_because: str = ""


def replay_matches_eager(ddrun: Path, mp: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "spec.yaml").write_text(REPLAY_SPEC)
        for mode in ("none", "reduce-overhead"):
            run = "run", "spec.yaml", f"mp={mp}", f"gr_mode={mode}"
            for words in (run, ("export", "last", "-o", mode)):
                subprocess.run([ddrun, *words, "--results", "results"], cwd=folder, check=True)
        return Path(folder, "none").read_bytes() == Path(folder, "reduce-overhead").read_bytes()


def mean_gradient(checkpoint: Path) -> array:
    """Adam's first moments, from the safetensors file that follows a checkpoint's envelope."""
    content = checkpoint.read_bytes()[24:]
    start = 8 + int.from_bytes(content[:8], "little")
    moments = array("f")
    for name, tensor in sorted(json.loads(content[8:start]).items()):
        if name.startswith("adam.first."):
            begin, end = tensor["data_offsets"]
            moments.frombytes(content[start + begin : start + end])
    return moments


def two_ranks_match_one(ddrun: Path, mp: str) -> bool:
    """Replayed and eager steps give the same bits, and with sync_bn what one rank does."""
    environment = dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:

        def ask(*words: str) -> subprocess.CompletedProcess[str]:
            command = [ddrun, *words, "--results", "results"]
            done = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True
            )
            if "GPU of its own" in done.stderr and "DDRUN_SHARE_GPU" not in environment:
                print("There is one GPU, so the two ranks share it, and talk through a socket.")
                environment["DDRUN_SHARE_GPU"] = "1"
                return ask(*words)
            if done.returncode:
                sys.exit(done.stderr)
            return done

        def train(*words: str) -> tuple[float, array]:
            ask("run", "spec.yaml", f"mp={mp}", *words)
            (run,) = json.loads(ask("show", "last", "--format", "json").stdout)
            (epoch,) = json.loads(ask("show", "last", "--epochs", "--format", "json").stdout)
            print(*words, {name: epoch[name] for name in ("train_loss", "comm_seconds")})
            return epoch["train_loss"], mean_gradient(Path(run["dir"], "last.ckpt"))

        Path(folder, "spec.yaml").write_text(RANKS_SPEC)
        two, one = ["ranks=2"], ["batch_size=2"]
        if mp != "false":
            # In 16 bits, summing in another order moves even the loss by a few percent. So both
            # ranks get the same sample, and must then do just what one does.
            same = ["data.phantoms=1", "data.patch=32"]
            two = [*two, *same, "data.patches_per_slice=5"]
            one = [*same, "data.patches_per_slice=3"]
        replayed, eager = train(*two), train(*two, "gr_mode=none")
        loss, gradient = train(*one)
    loss_error = abs(replayed[0] / loss - 1)
    gradient_error = math.dist(replayed[1], gradient) / math.hypot(*gradient)
    print(
        f"against one rank, the loss is off by {loss_error:.1e}, "
        f"and the gradient by {gradient_error:.1e}"
    )
    return loss_error < 1e-4 and gradient_error < 3e-2 and replayed == eager  # the golden bounds


def checks(programs: Path, folder: str) -> Iterator[Stage]:
    ddrun, unit_tests = programs / "ddrun", programs / "unit-tests"
    yield Stage("doctor", [ddrun, "doctor"])
    for name in subprocess.check_output([unit_tests, "--list"], text=True).split():
        if name.startswith("cuda_"):
            lacks_data = "golden" in name and not os.environ.get("TESTDATA")
            yield Stage(name, [unit_tests, name], 120, "no TESTDATA" if lacks_data else "")
    for mp in ("false", "tf32", "bf16", "fp16"):
        command = [sys.executable, "-m", "tests.gpu.check", programs, "--replay", mp]
        yield Stage(f"replay equals eager, mp={mp}", command)
    for mp in ("false", "bf16"):
        command = [sys.executable, "-m", "tests.gpu.check", programs, "--ranks", mp]
        yield Stage(f"two ranks over NCCL, mp={mp}", command, 120)
    missing = "" if shutil.which("compute-sanitizer") else "it is not on the PATH"
    Path(folder, "spec.yaml").write_text(SANITIZED_SPEC)
    for tool in ("memcheck", "racecheck"):
        sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", ddrun]
        run = ["run", Path(folder, "spec.yaml"), "--results", Path(folder, tool)]
        yield Stage(f"compute-sanitizer {tool}, fp32", [*sanitizer, "doctor"], 60, missing)
        yield Stage(f"compute-sanitizer {tool}, bf16", [*sanitizer, *run], 60, missing)


def timings(programs: Path, side: int) -> Iterator[Stage]:
    bench = [sys.executable, "-m", "tests.bench.compare", programs / "bench-step"]
    bench += ["--device", "cuda", "--side", str(side)]
    yield Stage("time by kernel", [*bench, "--alone", "--rounds", "3"])
    through_cudnn = ["env", "DDRUN_CUDA_CONV=cudnn", *bench, "--alone", "--dense", "--rounds", "3"]
    yield Stage("the step through cuDNN alone", through_cudnn)
    probe = [sys.executable, "-c", "import torch; assert torch.cuda.is_available()"]
    has_torch = subprocess.run(probe, capture_output=True).returncode == 0
    missing = "" if has_torch else "no PyTorch sees a GPU"
    yield Stage("beside eager PyTorch", [*bench, "--dense", "--eager"], 120, missing)
    # Last, and on its own, because compiling takes minutes.
    yield Stage("beside compiled PyTorch", [*bench, "--dense"], BUDGET_SECONDS, missing)


def carry_out(stage: Stage, seconds_left: float) -> tuple[str, str]:
    if stage.skipped_because:
        return f"skipped: {stage.skipped_because}", ""
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(stage.command, cwd=ROOT, start_new_session=True, **output) as process:
        try:
            text = process.communicate(timeout=max(1, min(stage.limit_seconds, seconds_left)))[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return "FAILED: out of time", process.communicate()[0]
    return "passed" if process.returncode == 0 else f"FAILED: status {process.returncode}", text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of ddrun and its test programs")
    parser.add_argument("--report", type=Path, default=Path("gpu-check.md"))
    parser.add_argument("--side", type=int, default=512, help="of the image that is timed")
    parser.add_argument("--only", default="", help="a regular expression for the stages to run")
    parser.add_argument("--replay", help=argparse.SUPPRESS)
    parser.add_argument("--ranks", help=argparse.SUPPRESS)
    options = parser.parse_args()
    programs = options.programs.resolve()
    if options.replay:
        same = replay_matches_eager(programs / "ddrun", options.replay)
        sys.exit(0 if same else "replay and eager gave different weights")
    if options.ranks:
        same = two_ranks_match_one(programs / "ddrun", options.ranks)
        sys.exit(0 if same else "two ranks differ from one, or replayed from eager")
    if os.environ.get("TESTDATA"):
        os.environ["TESTDATA"] = os.path.abspath(os.environ["TESTDATA"])

    deadline = time.monotonic() + BUDGET_SECONDS
    found = subprocess.run([programs / "ddrun", "doctor", "--format", "json"], capture_output=True)
    gpu = json.loads(found.stdout)[1] if found.stdout else {"name": "a GPU on which ddrun crashed"}
    if gpu.get("self_test") == "unavailable":
        sys.exit(f"gpu-check needs a GPU, and found none. {gpu['details']}")

    version = subprocess.check_output([programs / "ddrun", "--version"], text=True).strip()
    summary = [f"# {version} on {gpu['name']}\n", "| Stage | Result | Seconds |", "|---|---|--:|"]
    details = []

    def timed(stage: Stage) -> tuple[str, str, str, float]:
        started = time.monotonic()
        if not re.search(options.only, stage.name):
            stage.skipped_because = "not asked for"
        return stage.name, *carry_out(stage, deadline - started), time.monotonic() - started

    side_by_side = min(MAX_CHECKS_AT_ONCE, len(os.sched_getaffinity(0)))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(side_by_side) as pool:
        checked = pool.map(timed, checks(programs, folder))
        # Timings start only when every check has ended, and take turns.
        for name, result, text, seconds in chain(
            checked, map(timed, timings(programs, options.side))
        ):
            summary.append(f"| {name} | {result} | {seconds:.0f} |")
            details += [f"\n## {name}\n\n```\n{text.strip()[-6000:]}\n```"] if text else []
            print(f"{name}: {result}", flush=True)
            options.report.write_text("\n".join(summary + details) + "\n")
    print(f"report: {options.report}")
    sys.exit(any("FAILED" in line for line in summary))


if __name__ == "__main__":
    main()
