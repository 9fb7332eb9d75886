"""PyTorch's side of a race. It answers the same requests as serve.c."""

import re
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import torch


def peak_bytes(device: str) -> int:
    if device == "cuda":
        return torch.cuda.max_memory_reserved()
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def time_step(step: Callable[[], object], device: str) -> float:
    for doublings in count():
        started = time.perf_counter()
        for _ in range(2**doublings):
            step()
        if device == "cuda":
            torch.cuda.synchronize()
        if (seconds := time.perf_counter() - started) >= 0.05:
            break
    return seconds / 2**doublings


def serve(step: Callable[[], object], device: str) -> None:
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__}", flush=True)
    for request in sys.stdin:
        print(peak_bytes(device) if request == "peak\n" else time_step(step, device), flush=True)
