"""The VGG term in PyTorch, and random weights for it under torchvision's names."""

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCKS = {"vgg16": ((0, 2), (5, 7), (10, 12, 14)), "vgg19": ((0, 2), (5, 7), (10, 12, 14, 16))}
# The weights of MS-SSIM and of VGG in the loss.
LOSS_WEIGHTS = {"vgg16": (0.03, 0.05), "vgg19": (0.04, 0.04)}


def random_weights(seed: int = 0) -> dict[str, Tensor]:
    """For VGG-19, and so for VGG-16 too."""
    generator, weights, inputs = torch.Generator().manual_seed(seed), {}, 3
    for block, layers in enumerate(BLOCKS["vgg19"]):
        for layer in layers:
            filters = torch.randn(64 << block, inputs, 3, 3, generator=generator)
            weights[f"features.{layer}.weight"] = filters * (2 / (9 * inputs)) ** 0.5
            weights[f"features.{layer}.bias"] = 0.1 * torch.randn(64 << block, generator=generator)
            inputs = 64 << block
    return weights


class Vgg(torch.nn.Module):
    def __init__(self, model: str, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.blocks = BLOCKS[model]
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1))
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1))
        for name, values in weights.items():
            self.register_buffer(name.replace(".", "_"), values)

    def features(self, image: Tensor) -> list[Tensor]:
        x, pooled = (image - self.mean) / self.deviation, []
        for layers in self.blocks:
            for layer in layers:
                weights = (getattr(self, f"features_{layer}_{name}") for name in ("weight", "bias"))
                x = F.relu(F.conv2d(x, *weights, padding=1), inplace=True)
            x = F.max_pool2d(x, 2)
            pooled.append(x)
        return pooled[::2]

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return sum(map(F.l1_loss, self.features(output), self.features(target)))
