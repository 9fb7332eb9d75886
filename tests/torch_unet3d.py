"""The 3-D U-Net and its loss in PyTorch: the independent judge and the benchmark's rival."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tests.torch_classifier import optimizer_for


class UNet3d(nn.Module):
    def __init__(self, inputs: int = 4, outputs: int = 5, width: int = 64, depth: int = 6) -> None:
        super().__init__()
        self.depth = depth
        widths = [width * min(2**level, 8) for level in range(depth)]
        for level, channels in enumerate(widths, 1):
            above = widths[level - 2] if level > 1 else None
            joined = channels if level == depth else 2 * channels
            self.add_module(f"down{level}", nn.Conv3d(above or inputs, channels, 4, 2, 1))
            self.add_module(f"up{level}", nn.ConvTranspose3d(joined, above or outputs, 4, 2, 1))

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for level in range(1, self.depth + 1):
            x = F.leaky_relu(getattr(self, f"down{level}")(x), 0.01)
            skips.append(x)
        for level in range(self.depth, 1, -1):
            x = torch.cat([F.relu(getattr(self, f"up{level}")(x)), skips[level - 2]], 1)
        return torch.tanh(self.up1(x))


def losses(output: Tensor, target: Tensor, density_weight: float) -> dict[str, Tensor]:
    l1 = F.l1_loss(output, target)
    density = F.l1_loss(torch.exp(14 * output[:, 0].float()), torch.exp(14 * target[:, 0]))
    return {"loss": l1 + density_weight * density, "l1": l1}


def build(
    settings: dict, dump: dict[str, Tensor]
) -> tuple[nn.Module, Callable[[], dict[str, Tensor]]]:
    source, target = (
        dump[f"port.{name}"].permute(0, 4, 1, 2, 3).contiguous() for name in ("input", "target")
    )
    sizes = {key: settings[key] for key in ("width", "depth") if settings[key] != "auto"}
    model = UNet3d(source.shape[1], target.shape[1], **sizes)
    model.load_state_dict({name: dump[f"before.{name}"] for name in model.state_dict()})
    optimizer = optimizer_for(settings, model.parameters())

    def step() -> dict[str, Tensor]:
        optimizer.zero_grad()
        output = model(source)
        terms = losses(output, target, settings["loss.density"])
        terms["loss"].backward()
        optimizer.step()
        return terms | {"output": output.permute(0, 2, 3, 4, 1)}

    return model, step
