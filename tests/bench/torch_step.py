"""PyTorch's side of `make bench`. It answers the same requests as step.c.

Usage: python -m tests.bench.torch_step MODE BATCH SIDE THREADS
"""

import re
import sys
import time
from pathlib import Path

import torch
from torch import Tensor

from tests import torch_ddnet


def peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main(mode: str, batch: int, side: int, threads: int) -> None:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    layout = torch.channels_last if "channels-last" in mode else torch.contiguous_format
    model = torch_ddnet.DDNet().to(memory_format=layout)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)
    image, target = (torch.rand(batch, 1, side, side).to(memory_format=layout) for _ in range(2))

    def forward(image: Tensor, target: Tensor) -> Tensor:
        return torch_ddnet.loss(model(image), target)

    compute_loss = torch.compile(forward) if "compiled" in mode else forward
    print(f"PyTorch {torch.__version__}", flush=True)
    for request in sys.stdin:
        if request == "peak\n":
            print(peak_bytes(), flush=True)
            continue
        started = time.perf_counter()
        optimizer.zero_grad()
        compute_loss(image, target).backward()
        optimizer.step()
        print(time.perf_counter() - started, flush=True)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
