"""SegNet's autoencoder and jigsaw head, as a PyTorch user would write them."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# In multiples of the first layer's channels.
ENCODER = ([1, 1], [2, 2], [4, 4, 4], [8, 8, 8], [8, 8, 8])
DECODER = ([8, 8, 8], [8, 8, 4], [4, 4, 2], [2, 1], [1, 1])


def convs(channels: int, widths: list[int]) -> list[nn.Module]:
    layers = []
    for before, after in zip([channels, *widths], widths, strict=False):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(True)]
    return layers


class SegNet(nn.Module):
    def __init__(self, width: int, depth: int, side: int, orders: int, learned: bool) -> None:
        super().__init__()
        self.features, self.decoder, channels = nn.Sequential(), nn.Sequential(), 3
        for stage in ENCODER[:depth]:
            self.features.extend(convs(channels, [width * n for n in stage]))
            self.features.append(nn.MaxPool2d(2, return_indices=True))
            channels = width * stage[-1]
        code = channels
        for stage in DECODER[-depth:]:
            self.decoder.append(nn.MaxUnpool2d(2))
            self.decoder.extend(convs(channels, [width * n for n in stage]))
            channels = width * stage[-1]
        self.decoder.append(nn.Conv2d(channels, 3, 1))
        self.head = None
        if orders:
            half, quarter, pooled = math.ceil(code / 2), math.ceil(code / 4), min(2, side >> depth)
            self.head = nn.Sequential(
                nn.Conv2d(code, half, 3, padding=1),
                nn.Conv2d(half, quarter, 3, padding=1),
                nn.AdaptiveAvgPool2d(pooled),
            )
            self.order = nn.Linear(9 * quarter * pooled**2, orders)
        if learned:
            self.log_variance_jigsaw = nn.Parameter(torch.tensor(-1.2))
            self.log_variance_l1 = nn.Parameter(torch.tensor(0.0))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        positions = []
        for layer in self.features:
            x = layer(x)
            if isinstance(layer, nn.MaxPool2d):
                x, position = x
                positions.append(position)
        logits = self.order(self.head(x).reshape(len(x) // 9, -1)) if self.head else None
        for layer in self.decoder:
            x = layer(x, positions.pop()) if isinstance(layer, nn.MaxUnpool2d) else layer(x)
        return x, logits


def network(settings: dict) -> SegNet:
    def number(key: str, usual: int) -> int:
        return settings[key] if isinstance(settings[key], int) and settings[key] else usual

    jigsaw = settings["variant"] == "jigsaw"
    return SegNet(
        number("width", 64),
        number("depth", 5),
        number("data.patch", 96),
        settings["permutations"] if jigsaw else 0,
        jigsaw and settings["loss.weights"] == "learned",
    )


def measure(model: SegNet, settings: dict, tiles: Tensor, labels: Tensor | None) -> dict:
    output, logits = model(tiles)
    l1 = F.l1_loss(output, tiles)
    found = {"output": output.permute(0, 2, 3, 1)[:, None], "loss": l1, "l1": l1}
    found["mse"] = F.mse_loss(output.detach(), tiles)
    if logits is None:
        return found
    found["cross_entropy"] = entropy = F.cross_entropy(logits, labels)
    found["accuracy"] = (logits.argmax(1) == labels).float().mean()
    if settings["loss.weights"] == "fixed":
        return found | {"loss": settings["loss.l1"] * l1 + settings["loss.jigsaw"] * entropy}
    a, b = model.log_variance_jigsaw, model.log_variance_l1
    loss = entropy * torch.exp(-a) + a + l1 * torch.exp(-b) + b
    return found | {"loss": loss, "weight_jigsaw": torch.exp(-a), "weight_l1": torch.exp(-b)}


def build(
    settings: dict, dump: dict[str, Tensor]
) -> tuple[nn.Module, Callable[[], dict[str, Tensor]]]:
    model = network(settings)
    model.load_state_dict({name: dump[f"before.{name}"] for name in model.state_dict()})
    optimizer = torch.optim.SGD(
        model.parameters(),
        settings["lr"],
        momentum=settings["momentum"],
        weight_decay=settings["weight_decay"],
    )
    tiles = dump["port.input"][:, 0].permute(0, 3, 1, 2).contiguous()
    labels = dump["port.label"].flatten().long() if model.head else None

    def step() -> dict[str, Tensor]:
        optimizer.zero_grad()
        found = measure(model, settings, tiles, labels)
        found["loss"].backward()
        optimizer.step()
        return found

    return model, step
