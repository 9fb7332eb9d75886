"""Each model's small spec, shrunk to a moment's work, and what judges its steps."""

import importlib
import json
import subprocess

import pytest

from tests.conftest import ROOT

CLASSIFIER = "data.phantoms=22 data.size=16 width=4"

# By the spec's name: its judge in tests/, and the overrides. An epoch has several steps.
MODELS = {
    "lenet": ("torch_classifier", CLASSIFIER),
    "resnet20": ("torch_classifier", CLASSIFIER),
    "resnet56": ("torch_classifier", CLASSIFIER),
    "pix2pix": ("torch_pix2pix", "width=2 depth=3 data.patch=24 data.size=32 data.phantoms=10"),
    "segnet": (
        "torch_segnet",
        "width=4 depth=2 permutations=6 data.phantoms=4 data.size=24 data.patch=8"
        " data.epoch_images=14 data.val_crops=6",
    ),
    "unet3d": (
        "torch_unet3d",
        "width=4 depth=2 data.patch=8 data.size=12 data.phantoms=2 data.crops_per_rank=14"
        " data.val_crops=2",
    ),
    "pranc": ("torch_pranc", f"{CLASSIFIER} num_alpha=37"),
    "pranc_bin": ("torch_pranc", f"{CLASSIFIER} num_alpha=37"),
    "ppb": ("torch_pranc", f"{CLASSIFIER} num_alpha=37"),
    "pranc_otf": ("torch_pranc", f"{CLASSIFIER} num_alpha_enc=9 num_alpha_cls=14"),
}


def tiny(model, *overrides):
    """The words after `run`. Later overrides win."""
    words = f"{MODELS[model][1]} epochs=2 batch_size=4 threads=1 device=cpu".split() + [*overrides]
    settings = dict(word.split("=", 1) for word in words)
    return [ROOT / f"configs/{model}-small.yaml", *(f"{k}={v}" for k, v in settings.items())]


def probe(user, *words):
    """The settings and the tensors of a spec's first step."""
    from safetensors import safe_open

    path = user.folder / "step.safetensors"
    command = [user.program.with_name("probe"), *words, "--dump", path]
    done = subprocess.run(command, env=user.environment, cwd=user.folder, capture_output=True)
    assert done.returncode == 0, done.stderr
    with safe_open(path, "pt") as file:
        names = file.keys()
        return json.loads(file.metadata()["settings"]), {n: file.get_tensor(n) for n in names}


def assert_near(ours, theirs, tolerance, what, scale=None):
    error = (ours.double() - theirs.double().reshape(ours.shape)).norm()
    assert error <= tolerance * (scale or theirs.double().norm()), what


def assert_step_matches_pytorch(user, model, *overrides):
    import torch

    torch.set_num_threads(1)
    settings, dump = probe(user, *tiny(model, *overrides))
    module, step = importlib.import_module(f"tests.{MODELS[model][0]}").build(settings, dump)
    terms = {name: term.detach() for name, term in step().items()}
    assert_near(dump["port.output"], terms.pop("output"), 1e-4, "output")
    assert "loss" in terms
    for name, term in terms.items():
        mean = dump[f"control.tally.{name}"].item() / settings["batch_size"]
        assert mean == pytest.approx(term.item(), rel=1e-5, abs=1e-7), name

    # A bias before a norm has no gradient but rounding's, so small ones are judged by the largest.
    gradients = {name: p.grad for name, p in module.named_parameters()}
    assert {f"gradient.{name}" for name in gradients} == {n for n in dump if n[:9] == "gradient."}
    floor = 1e-2 * max(gradient.norm() for gradient in gradients.values())
    for name, gradient in gradients.items():
        assert_near(dump[f"gradient.{name}"], gradient, 1e-3, name, max(gradient.norm(), floor))

    # Adam's first step is the gradient's sign, which rounding decides where that is nearly 0.
    for name, after in module.state_dict().items():
        sure = gradients[name].abs() > 1e-3 * floor if name in gradients else ...
        before = dump[f"before.{name}"].reshape(after.shape)
        ours = dump[f"after.{name}"].reshape(after.shape)
        slack = (after - before)[sure].double().norm() + 1e-4 * before[sure].double().norm()
        assert_near(ours[sure], after[sure], 1e-2, name, slack + 1e-12)
