"""LeNet and the CIFAR ResNets in PyTorch, as a judge and as a rival."""

import math
from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class LeNet(nn.Module):
    def __init__(self, channels: int, side: int, classes: int, width: int = 6) -> None:
        super().__init__()
        second, wide, narrow = (math.ceil(units * width / 6) for units in (16, 120, 84))
        self.conv1 = nn.Conv2d(channels, width, 5)
        self.conv2 = nn.Conv2d(width, second, 5)
        self.fc1 = nn.Linear(second * (((side - 4) // 2 - 4) // 2) ** 2, wide)
        self.fc2 = nn.Linear(wide, narrow)
        self.fc3 = nn.Linear(narrow, classes)

    def forward(self, x: Tensor) -> Tensor:
        for conv in (self.conv1, self.conv2):
            x = F.max_pool2d(F.relu(conv(x)), 2)
        return self.fc3(F.relu(self.fc2(F.relu(self.fc1(x.flatten(1))))))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.added = (outputs - inputs) // 2
        self.conv1 = nn.Conv2d(inputs, outputs, 3, 2 if self.added else 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        if self.added:
            x = F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.added, self.added))
        return F.relu(y + x)


class ResNet(nn.Module):
    def __init__(self, channels: int, blocks: int, classes: int, width: int = 16) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, width, 3, 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(Block(inputs, wide), *(Block(wide, wide) for _ in range(blocks - 1)))
            for inputs, wide in ((width, width), (width, 2 * width), (2 * width, 4 * width))
        )
        self.linear = nn.Linear(4 * width, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.layer3(self.layer2(self.layer1(F.relu(self.bn1(self.conv1(x))))))
        return self.linear(x.mean((2, 3)))


def network(settings: dict, channels: int, side: int, classes: int) -> nn.Module:
    width = {} if settings.get("width", "auto") == "auto" else {"width": settings["width"]}
    if settings["model"] == "lenet":
        return LeNet(channels, side, classes, **width)
    return ResNet(channels, 3 if settings["model"] == "resnet20" else 9, classes, **width)


def optimizer_for(settings: dict, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
    rate, decay = settings["lr"], settings["weight_decay"]
    if settings["optimizer"] == "sgd":
        return torch.optim.SGD(parameters, rate, settings["momentum"], weight_decay=decay)
    betas = settings["beta1"], settings["beta2"]
    return torch.optim.Adam(parameters, rate, betas, weight_decay=decay)


def load(settings: dict, dump: dict[str, Tensor]) -> tuple[nn.Module, Tensor, Tensor]:
    """The network, the images and the labels of a probe's dump."""
    images = dump["port.images"][:, 0].permute(0, 3, 1, 2).contiguous()
    model = network(settings, images.shape[1], images.shape[2], dump["port.output"].shape[-1])
    model.load_state_dict({name: dump[f"before.{name}"] for name in model.state_dict()})
    return model, images, dump["port.labels"].flatten().long()


def tallies(logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    return {
        "loss": F.cross_entropy(logits, labels),
        "accuracy": (logits.argmax(1) == labels).float().mean(),
        "output": logits[:, None, None, None],
    }


def build(
    settings: dict, dump: dict[str, Tensor]
) -> tuple[nn.Module, Callable[[], dict[str, Tensor]]]:
    model, images, labels = load(settings, dump)
    optimizer = optimizer_for(settings, model.parameters())

    def step() -> dict[str, Tensor]:
        optimizer.zero_grad()
        terms = tallies(model(images), labels)
        terms["loss"].backward()
        optimizer.step()
        return terms

    return model, step
