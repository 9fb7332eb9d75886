"""pix2pix in PyTorch: the judge of ddrun's step, and a module that loads its exports."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tests.pranc_basis import splitmix, stream
from tests.torch_classifier import optimizer_for

CLASSES = 6


class Block(nn.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        norm: bool,
        stride: int = 2,
        padding_mode: str = "reflect",
        transposed: bool = False,
    ) -> None:
        super().__init__()
        kind = nn.ConvTranspose2d if transposed else nn.Conv2d
        mode = "zeros" if transposed else padding_mode
        self.conv = kind(inputs, outputs, 4, stride, 1, bias=not norm, padding_mode=mode)
        self.norm = nn.BatchNorm2d(outputs) if norm else nn.Identity()
        nn.init.normal_(self.conv.weight, 0, 0.02)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))


def channels(width: int, level: int) -> int:
    return width * min(2 ** (level - 1), 8)


class Generator(nn.Module):
    def __init__(self, width: int = 64, depth: int = 8, dropout: float = 0.5) -> None:
        super().__init__()
        self.depth, self.dropout = depth, dropout
        self.dropouts = [f"u{n + 1}" for n in range(min((depth - 1) // 2, 3))]
        inputs = CLASSES
        for level in range(1, depth):
            self.add_module(f"d{level}", Block(inputs, channels(width, level), norm=level > 1))
            inputs = channels(width, level)
        self.bottleneck = Block(inputs, channels(width, depth), norm=False, padding_mode="zeros")
        inputs = channels(width, depth)
        for number in range(1, depth):
            outputs = channels(width, depth - number)
            self.add_module(f"u{number}", Block(inputs, outputs, norm=True, transposed=True))
            inputs = 2 * outputs
        self.output = Block(inputs, 3, norm=False, transposed=True)

    def forward(self, x: Tensor, draw: Callable[[str, Tensor], Tensor] | None = None) -> Tensor:
        """`draw` gives the uniform numbers of a layer's dropout."""
        skips = []
        for level in range(1, self.depth):
            x = F.leaky_relu(self.get_submodule(f"d{level}")(x), 0.2)
            skips.append(x)
        x = F.relu(self.bottleneck(x))
        for name in (f"u{number}" for number in range(1, self.depth)):
            x = F.relu(self.get_submodule(name)(x))
            if name in self.dropouts and draw:
                x = x * (draw(name, x) >= self.dropout) / (1 - self.dropout)
            elif name in self.dropouts:
                x = F.dropout(x, self.dropout, self.training)
            x = torch.cat([x, skips.pop()], 1)
        return torch.tanh(self.output(x))


class Discriminator(nn.Module):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.d1 = Block(CLASSES + 3, width, norm=False)
        self.d2 = Block(width, 2 * width, norm=True)
        self.d3 = Block(2 * width, 4 * width, norm=True)
        self.d4 = Block(4 * width, 8 * width, norm=True, stride=1)
        self.output = Block(8 * width, 1, norm=False, stride=1)

    def forward(self, mask: Tensor, image: Tensor) -> Tensor:
        x = torch.cat([mask, image], 1)
        for block in (self.d1, self.d2, self.d3, self.d4):
            x = F.leaky_relu(block(x), 0.2)
        return self.output(x)


class Pix2pix(nn.Module):
    def __init__(self, width: int = 64, depth: int = 8, dropout: float = 0.5) -> None:
        super().__init__()
        self.g = Generator(width, depth, dropout)
        self.d = Discriminator(width)


class Draws:
    """The uniform numbers that ddrun draws from a batch's keys. They are kept, to cost no time."""

    def __init__(self, keys: Tensor) -> None:
        self.keys = [int(high) << 24 | int(low) for high, low in keys.reshape(-1, 2).tolist()]
        self.drawn: dict[str, Tensor] = {}

    @torch.compiler.disable  # it draws in NumPy, once
    def __call__(self, purpose: str, like: Tensor) -> Tensor:
        if purpose not in self.drawn:
            n, c, h, w = like.shape
            samples = splitmix(stream(0, purpose, 0), np.array(self.keys))
            bits = np.stack([splitmix(key, np.arange(h * w * c)) for key in samples])
            units = torch.tensor((bits >> 40) / 2**24, dtype=torch.float32, device=like.device)
            self.drawn[purpose] = units.reshape(n, h, w, c).permute(0, 3, 1, 2).contiguous()
        return self.drawn[purpose]


def build(
    settings: dict, dump: dict[str, Tensor]
) -> tuple[nn.Module, Callable[[], dict[str, Tensor]]]:
    size = {key: settings[key] for key in ("width", "depth") if isinstance(settings[key], int)}
    model = Pix2pix(**size, dropout=settings["dropout"])
    model.load_state_dict({name: dump[f"before.{name}"] for name in model.state_dict()})
    mask, real = (
        dump[f"port.{name}"][:, 0].permute(0, 3, 1, 2).contiguous() for name in ("mask", "image")
    )
    draw = Draws(dump["port.keys"])
    g_optimizer = optimizer_for(settings, model.g.parameters())
    d_optimizer = optimizer_for(settings, model.d.parameters())
    bce = F.binary_cross_entropy_with_logits

    def step() -> dict[str, Tensor]:
        fake = model.g(mask, draw)
        on_real, on_fake = model.d(mask, real), model.d(mask, fake.detach())
        ones = torch.ones_like(on_real)
        high = 0.7 + 0.5 * draw("real", ones) if settings["soft_real"] else ones
        low = 0.3 * draw("fake", ones) if settings["soft_fake"] else 0 * ones
        discriminator = (bce(on_real, high) + bce(on_fake, low)) / 2
        d_optimizer.zero_grad()
        discriminator.backward()
        d_optimizer.step()

        model.d.requires_grad_(False)
        adversarial, l1 = bce(model.d(mask, fake), ones), F.l1_loss(fake, real)
        loss = adversarial + settings["loss.l1"] * l1
        g_optimizer.zero_grad()
        loss.backward()
        g_optimizer.step()
        model.d.requires_grad_(True)
        results = {
            "loss": loss,
            "adversarial": adversarial,
            "l1": l1,
            "discriminator": discriminator,
            "d_real": on_real.sigmoid().mean(),
            "d_fake": on_fake.sigmoid().mean(),
            "output": fake.permute(0, 2, 3, 1)[:, None],
        }
        return {name: value.detach() for name, value in results.items()}

    return model, step
