"""What judges the steps of the tiny models."""

import importlib
import json
import subprocess

import pytest

from tests.tiny import MODELS, tiny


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
