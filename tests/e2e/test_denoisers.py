"""RED-CNN, CNN10, the ResNet and Q-AE. test_models.py has what they share with every model."""

import argparse

import numpy as np
import pytest
import safetensors.torch
import tifffile
import torch

from tests import torch_ddnet, torch_denoisers
from tests.e2e.models import assert_near, probe
from tests.e2e.user import make_pair
from tests.tiny import DENOISER_WIDTHS, tiny

every_network = pytest.mark.parametrize("model", DENOISER_WIDTHS)
# Enough channels for the widest kernels, and counts that leave part of a vector.
WIDTHS = {"redcnn": 12, "cnn10": 20, "ldct_resnet": 16, "qae": 15}
THEIR_MEAN, THEIR_DEVIATION = 481.4542 - 1024, 502.1851


def save_as_published(user, model, prefix="", **more):
    """Writes weights.pt as ldct-benchmark would, and returns the network."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    network = torch_denoisers.NETWORKS[model](width=WIDTHS[model])
    network(torch.randn(2, 1, 24, 24))  # This moves the running statistics.
    state = {prefix + name: tensor for name, tensor in network.state_dict().items()} | more
    checkpoint = {"args": argparse.Namespace(lr=1e-4), "iteration": 9, "model_state_dict": state}
    torch.save(checkpoint, user.folder / "weights.pt")
    return network.eval()


def assert_enhances_as(user, weights, network, offset, scale):
    image = make_pair((37, 45), 0)[0]
    tifffile.imwrite(user.folder / "in.tif", image)
    user("enhance", weights, "in.tif", "-o", "out.tif", "--float", "threads=1")
    with torch.no_grad():
        scaled = network.double()((torch.tensor(image).double()[None, None] - offset) / scale)
    wanted = scaled[0, 0].numpy() * scale + offset
    assert np.abs(wanted - image).max() > 1
    assert np.abs(tifffile.imread(user.folder / "out.tif") - wanted).max() < 0.05


def test_the_published_widths_have_the_published_parameters(fast_user):
    published = {"redcnn": 1848865, "cnn10": 24513, "ldct_resnet": 1843329, "qae": 49818}
    for model, count in published.items():
        assert fast_user.check(*tiny(model, "width=auto"))["parameters"] == count


@every_network
def test_a_step_matches_pytorch_in_float64(fast_user, model):
    words = f"width={WIDTHS[model]}", "data.size=54", "data.patch=54", "data.window=[-540,-40]"
    settings, dump = probe(fast_user, *tiny(model, *words))
    exact = {name: t.double() if t.is_floating_point() else t for name, t in dump.items()}
    network, step = torch_denoisers.build(settings, exact)
    terms = step()
    assert_near(dump["port.output"], terms["output"].detach(), 1e-5, "output")
    loss = dump["control.tally.loss"].item() / settings["batch_size"]
    assert loss == pytest.approx(terms["loss"].item(), rel=1e-5)
    # A bias before a norm has no gradient but rounding's.
    floor = 1e-4 * max(parameter.grad.norm() for parameter in network.parameters())
    for name, parameter in network.named_parameters():
        scale = max(parameter.grad.norm(), floor)
        assert_near(dump[f"gradient.{name}"], parameter.grad, 1e-2, name, scale)


@every_network
def test_enhance_applies_a_checkpoint_of_ldct_benchmark(user, model):
    network = save_as_published(user, model, "net." if model == "ldct_resnet" else "")
    assert_enhances_as(user, "weights.pt", network, THEIR_MEAN, THEIR_DEVIATION)


@every_network
def test_such_a_checkpoint_brings_its_width_and_scaling_to_a_run(fast_user, model):
    state = save_as_published(fast_user, model, "module.").state_dict()
    words = f"model={model}", "data.size=64", "epochs=0", "init=weights.pt"
    run = fast_user.train("bare.yaml", *words)
    assert run["data_window"] == "[-542.5458, -40.3607]"
    exported = safetensors.torch.load(fast_user.export())
    assert exported.keys() == state.keys()
    assert all(torch.equal(exported[name], state[name]) for name in state)


def test_weights_of_another_network_or_with_more_are_refused(user):
    save_as_published(user, "qae", **{"blocks.0.weight": torch.ones(1)})
    message = user.refused("run", "bare.yaml", "init=weights.pt")
    assert "holds the weights of Q-AE, not of DDNet; set model=qae" in message
    message = user.refused("run", *tiny("qae", "width=15", "init=weights.pt"))
    assert "has a tensor 'blocks.0.weight' that the model lacks" in message


def test_impossible_sizes_are_refused(fast_user):
    assert "needs sides of at least 21" in fast_user.refused(
        "run", *tiny("redcnn", "data.patch=20")
    )
    assert "multiple of 8" in fast_user.refused("run", *tiny("ldct_resnet", "width=12"))


def test_ddnets_width_travels_with_its_export(fast_user):
    narrow = fast_user.train("bare.yaml", "threads=1", "width=4")
    assert narrow["parameters"] < sum(p.numel() for p in torch_ddnet.DDNet().parameters()) / 10
    fast_user.export()
    again = fast_user.train("bare.yaml", "threads=1", "epochs=0", "init=weights.safetensors")
    assert (again["width"], again["test_psnr"]) == (4, narrow["test_psnr"])


def test_qae_starts_as_a_linear_network_with_weights_cut_at_two_deviations(fast_user):
    fast_user.train(*tiny("qae", "width=auto", "epochs=0"))
    state = safetensors.torch.load(fast_user.export())
    drawn = torch.cat([state.pop(f"encoder.{n}.W_r").ravel() for n in range(5)])
    assert 0.19 < drawn.abs().max() <= 0.2 and drawn.std() == pytest.approx(0.088, abs=0.003)
    for name, tensor in state.items():
        assert name.endswith("W_r") or (tensor == name.endswith("b_g")).all(), name


@every_network
def test_l1_struc_saves_work_and_exports_the_dense_network(fast_user, model):
    words = f"width={WIDTHS[model]}", "epochs=1", "retrain=1", "prune.type=l1_struc"
    dense, sparse = fast_user.epochs(fast_user.train(*tiny(model, *words)))
    assert sparse["flops"] < 0.7 * dense["flops"]
    network = torch_denoisers.NETWORKS[model](width=WIDTHS[model])
    network.load_state_dict(safetensors.torch.load(fast_user.export()))
    assert_enhances_as(fast_user, "weights.safetensors", network.eval(), -1024, 4095)


@every_network
def test_every_mask_holds(fast_user, model):
    types = "prune.type=random_unstru,mag,mag_global,2:4"
    fast_user("run", *tiny(model, "width=8", "epochs=1", "retrain=1", types))
    runs = fast_user.select("SELECT status, sparsity FROM runs")
    assert [run["status"] for run in runs] == ["finished"] * 4
    # 2:4 leaves a layer whole unless its inputs come in fours.
    assert all(0.05 < run["sparsity"] < 0.6 for run in runs)


@every_network
def test_the_default_recipe_soon_beats_its_input(fast_user, model):
    fast_user.write("spec.yaml", f"model: {model}\nthreads: 1\ndata: {{phantoms: 4, size: 64}}\n")
    width, epochs = {"cnn10": (16, 6), "ldct_resnet": (8, 2)}.get(model, (8, 3))
    run = fast_user.train("spec.yaml", f"width={width}", f"epochs={epochs}")
    assert run["test_psnr"] > run["input_psnr"] + 0.1
