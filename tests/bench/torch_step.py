"""PyTorch's side of `make bench`. It answers the same requests as step.c.

Usage: python -m tests.bench.torch_step MODE DEVICE BATCH SIDE THREADS [vgg16]
"""

import re
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import torch
from torch import Tensor

from tests import torch_ddnet, torch_vgg


def peak_bytes(device: str) -> int:
    if device == "cuda":
        return torch.cuda.max_memory_reserved()
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def make_step(mode: str, device: str, batch: int, side: int, vgg: str) -> Callable[[], None]:
    on_gpu = device == "cuda"
    layout = torch.channels_last if "channels-last" in mode else torch.contiguous_format
    model = torch_ddnet.DDNet().to(device, memory_format=layout)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)
    images = torch.rand(2 * batch, 1, side, side, device=device).to(memory_format=layout)

    perceptual = vgg and torch_vgg.Vgg(vgg, torch_vgg.random_weights()).to(
        device, memory_format=layout
    )
    gamma, beta = torch_vgg.LOSS_WEIGHTS.get(vgg, (0.1, 0))

    def forward(image: Tensor, target: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=on_gpu):
            output = model(image)
            distance = beta * perceptual(output, target) if vgg else 0
        return torch_ddnet.loss(output.float(), target, gamma) + distance

    options = {"mode": "reduce-overhead" if on_gpu else None, "dynamic": False}
    compute_loss = torch.compile(forward, **options) if "compiled" in mode else forward

    def step() -> None:
        optimizer.zero_grad()
        compute_loss(images[:batch], images[batch:]).backward()
        optimizer.step()

    return step


def time_step(step: Callable[[], None], device: str) -> float:
    for doublings in count():
        started = time.perf_counter()
        for _ in range(2**doublings):
            step()
        if device == "cuda":
            torch.cuda.synchronize()
        if (seconds := time.perf_counter() - started) >= 0.05:
            break
    return seconds / 2**doublings


def main(mode: str, device: str, batch: int, side: int, threads: int, vgg: str = "") -> None:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    step = make_step(mode, device, batch, side, vgg)
    print(f"PyTorch {torch.__version__}", flush=True)
    for request in sys.stdin:
        print(peak_bytes(device) if request == "peak\n" else time_step(step, device), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(int, sys.argv[3:6]), *sys.argv[6:])
