"""DDNet's step in PyTorch, for compare.py.

Usage: python -m tests.bench.torch_step MODE DEVICE BATCH SIDE THREADS [vgg16]
"""

import sys
from collections.abc import Callable

import torch
from torch import Tensor

from tests import torch_ddnet, torch_vgg
from tests.bench.torch_serve import serve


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


def main(mode: str, device: str, batch: int, side: int, threads: int, vgg: str = "") -> None:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    serve(make_step(mode, device, batch, side, vgg), device)


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(int, sys.argv[3:6]), *sys.argv[6:])
