"""PRANC's four methods in PyTorch, as a judge and as a rival."""

from collections.abc import Callable
from types import ModuleType

import torch
from torch import Tensor, nn

from tests import pranc_basis
from tests.torch_classifier import load, optimizer_for, tallies


class Derived:
    """A network's convolutions and linear layers, as a function of `alpha`.

    `draws` has the functions uniform, normal and shuffles of tests/pranc_basis.py. Every basis is
    stored, even pranc_otf's, as making it again would take PyTorch many times longer."""

    def __init__(self, settings: dict, model: nn.Module, draws: ModuleType | type) -> None:
        self.method, seed = settings["method"], settings["seed"]
        layers = [m for m in model.modules() if isinstance(m, nn.Conv2d | nn.Linear)]
        self.weights = [p for layer in layers for p in layer.parameters()]
        self.norms = [p for p in model.parameters() if not any(p is w for w in self.weights)]
        self.sizes = [sum(p.numel() for p in layer.parameters()) for layer in layers]
        total, k = sum(self.sizes), settings["num_alpha"]
        self.bases, self.groups = [], None
        if self.method == "pranc":
            bounds = torch.tensor([layer.weight[0].numel() ** -0.5 for layer in layers])
            basis = torch.as_tensor(draws.uniform(seed, k, total))
            self.bases = [basis.mul_(bounds.repeat_interleave(torch.tensor(self.sizes)))]
            alpha = torch.eye(1, k)[0]
        elif self.method == "pranc_otf":
            rows = [settings["num_alpha_enc"]] * (len(layers) - 1) + [settings["num_alpha_cls"]]
            self.bases = [
                torch.as_tensor(draws.normal(seed, layer, count, size)).mul_(0.001)
                for layer, (count, size) in enumerate(zip(rows, self.sizes, strict=True))
            ]
            alpha = torch.cat([nn.functional.normalize(torch.randn(n), 1, 0) for n in rows])
        else:
            maps, size = settings["num_beta"] if self.method == "ppb" else 1, -(-total // k)
            places = torch.as_tensor(draws.shuffles(seed, maps, k * size)).argsort(1)
            self.groups = places[:, :total] // size + k * torch.arange(maps)[:, None]
            alpha = 0.1 * torch.randn(maps * k)
        self.alpha = alpha.requires_grad_()

    @torch.no_grad()
    def rebuild(self) -> None:
        if self.bases:
            parts = self.alpha.split([len(basis) for basis in self.bases])
            flat = torch.cat([part @ basis for part, basis in zip(parts, self.bases, strict=True)])
        else:
            flat = self.alpha[self.groups].sum(0)
        parts = flat.split([weight.numel() for weight in self.weights])
        for weight, part in zip(self.weights, parts, strict=True):
            weight.copy_(part.view_as(weight))

    def project(self) -> None:
        flat = torch.cat([weight.grad.flatten() for weight in self.weights])
        if self.bases:
            parts = flat.split([basis.shape[1] for basis in self.bases])
            self.alpha.grad = torch.cat([b @ g for b, g in zip(self.bases, parts, strict=True)])
        else:
            self.alpha.grad = torch.zeros_like(self.alpha)
            for groups in self.groups:
                self.alpha.grad.index_add_(0, groups, flat)


def train_step(
    model: nn.Module,
    derived: Derived,
    optimizer: torch.optim.Optimizer,
    images: Tensor,
    labels: Tensor,
) -> dict[str, Tensor]:
    model.zero_grad()
    terms = tallies(model(images), labels)
    terms["loss"].backward()
    with torch.autocast(images.device.type, enabled=False):
        derived.project()
        optimizer.step()
        derived.rebuild()
    return terms


def build(
    settings: dict, dump: dict[str, Tensor]
) -> tuple[nn.Module, Callable[[], dict[str, Tensor]]]:
    """The weights come from the dump's coefficients, and not from its weights."""
    model, images, labels = load(settings, dump)
    model.derived = derived = Derived(settings, model, pranc_basis)
    derived.alpha.data.copy_(dump["control_before.alpha"])
    derived.rebuild()
    optimizer = optimizer_for(settings, [derived.alpha, *derived.norms])
    return model, lambda: train_step(model, derived, optimizer, images, labels)
