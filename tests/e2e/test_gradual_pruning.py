"""Sparsity that rises over several epochs, and the layers that pruning spares."""

import shutil

import pytest
import torch

from tests import torch_prune
from tests.e2e.test_inheriting import trained
from tests.e2e.test_pruning import checkpoint_of, filters_of, outcome_of, weights_of
from tests.e2e.test_training import model_of
from tests.tiny import tiny
from tests.torch_prune import ENDS

# With patches, the run keeps an average and clips its gradient.
SMALL = "bare.yaml", "width=4", "threads=1", "data.patch=32"
GRADUAL = *SMALL, "retrain=4", "prune.epochs=3"


def cubic(amount, epoch, epochs):
    return amount * (1 - (1 - min(epoch / epochs, 1)) ** 3)


def whole_layers(user):
    layers = user.rows("show", "last", "--layers")
    return [row["layer"] for row in layers if row["nonzero"] == row["weights"]]


@pytest.mark.parametrize("kind", ["random_unstru", "mag", "mag_global"])
def test_each_epoch_has_the_cubics_count_of_zeros(fast_user, kind):
    done = fast_user("run", *GRADUAL, f"prune.type={kind}", "prune.amount=0.9")
    (run,) = fast_user.select("SELECT * FROM runs")
    filters = filters_of(weights_of(fast_user))
    sizes = [weight.numel() for name, weight in filters.items() if name not in ENDS]
    shares = [sum(sizes)] if kind == "mag_global" else sizes
    zeros = [sum(round(cubic(0.9, epoch, 3) * size) for size in shares) for epoch in range(5)]
    wanted = [count / sum(weight.numel() for weight in filters.values()) for count in zeros]
    assert [epoch["sparsity"] for epoch in fast_user.epochs(run)] == wanted
    assert run["sparsity"] == run["pruned_sparsity"] == wanted[-1]
    assert sum(int((weight == 0).sum()) for weight in filters.values()) == zeros[-1]
    assert all(filters[name].all() for name in ENDS)
    assert f"  {wanted[1]:.1%} sparse  " in done.stderr and done.stderr.count("pruned by") == 1


def test_channels_are_held_at_zero_until_the_last_rise_removes_them(fast_user):
    user = fast_user
    words = "tiny.yaml", "data.phantoms=1", "prune.type=l1_struc"
    user.train(*words, "retrain=0")
    dense = model_of(user.export(), residual=False)
    words = *words, "retrain=2", "prune.epochs=2"
    plan, run = user.check(*words), user.train(*words)
    flops = [epoch["flops"] for epoch in user.epochs(run)]
    assert flops[::2] == [plan["flops_per_step"], plan["sparse_flops_per_step"]]
    assert flops[0] >= flops[1] > 2 * flops[2]  # A layer may skip the zeros of held channels.
    final = checkpoint_of(user, run)
    halfway = checkpoint_of(user, run, "previous")

    masks = torch_prune.masks(dense, "l1_struc", cubic(0.5, 1, 2))
    for name, _ in dense.named_parameters():
        if name in masks:
            assert torch.equal(halfway[f"held.{name}"] == 0, masks[name]), name
            for state in (halfway, final):
                assert not state[f"model.{name}"][~masks[name]].any(), name
    dense.load_state_dict({name: halfway[f"model.{name}"] for name in dense.state_dict()})
    for name, mask in filters_of(torch_prune.masks(dense, "l1_struc", 0.5)).items():
        assert torch.equal(final[f"model.{name}"] != 0, mask), name


def test_best_has_the_final_sparsity(fast_user):
    # A plain network that loses its ends is ten times worse for it, whatever the rounding.
    crippling = "residual=false", "prune.spare=false", "prune.type=mag", "prune.amount=0.9999"
    run = fast_user.train(*GRADUAL, *crippling, "lr=1e-2", "data.patches_per_slice=32")
    losses = [epoch["val_loss"] for epoch in fast_user.epochs(run)]
    assert min(losses[1:3]) < min(losses[3:]), "choose settings under which a denser epoch is best"
    best, last = (filters_of(weights_of(fast_user, "last", *more)) for more in (["--best"], []))
    assert all(torch.equal(best[name] == 0, last[name] == 0) for name in last)


@pytest.mark.parametrize("kind", ["mag", "l1_struc"])
def test_kills_among_the_rises_change_no_byte(fast_user, tripwire, kind):
    user, words = fast_user, ("run", *GRADUAL, f"prune.type={kind}", "checkpoint_minutes=0")
    user(*words)
    unbroken = outcome_of(user)
    shutil.rmtree(user.results)
    while tripwire.kill(user, *words, at=5, on="rename"):
        pass
    starts = user.select("SELECT from_epoch, from_step FROM attempts")
    assert {(2, 0), (2, 1), (3, 0), (3, 1)} <= {tuple(start.values()) for start in starts}, starts
    assert outcome_of(user) == unbroken


@pytest.mark.parametrize(
    "settings, reason",
    [
        ("retrain=2", "is 3, but must be from 0 to retrain, which is 2"),
        ("retrain=3 prune.type=2:4", "must be 0 with prune.type 2:4"),
        ("retrain=3 prune.hold=false", "must be 0 when prune.hold is false"),
    ],
)
def test_what_cannot_rise_is_refused(fast_user, settings, reason):
    message = fast_user.refused("check", *SMALL, "prune.epochs=3", *settings.split())
    assert f"prune.epochs {reason}" in message


def test_a_sweep_trains_the_dense_epochs_once(fast_user):
    words = *SMALL, "epochs=2", "retrain=2", "prune.type=l1_struc"
    done = fast_user("run", *words, "prune.epochs=0,2", "prune.spare=true,false")
    assert sorted(trained(done)) == [1, 2, 3, 3, 3, 3, 4, 4, 4, 4]
    last = *words, "prune.epochs=2", "prune.spare=false"
    branched = fast_user.export(fast_user.check(*last)["id"])
    shutil.rmtree(fast_user.results)
    assert fast_user.export(fast_user.train(*last)["id"]) == branched


@pytest.mark.parametrize(
    "model, width, whole",
    [
        ("resnet20", 4, ["conv1", "linear"]),
        ("redcnn", 4, ["conv1", "tconv5"]),
        ("cnn10", 64, ["layers.4"]),  # its first layer has a fifth of the weights
        ("pix2pix", 8, ["g.d1.conv", "g.output.conv", "d.d1.conv", "d.output.conv"]),
    ],
)
def test_small_first_and_last_layers_stay_whole(fast_user, model, width, whole):
    fast_user.train(*tiny(model, f"width={width}", "epochs=0", "retrain=1", "prune.type=mag"))
    assert whole_layers(fast_user) == whole


def test_a_spared_layer_keeps_its_channels(fast_user):
    fast_user.train(*SMALL, "retrain=1", "prune.type=l1_struc")
    layers = fast_user.rows("show", "last", "--layers")
    kept = {row["layer"]: row["outputs"] / row["dense_outputs"] for row in layers}
    assert kept == {name: 1 if f"{name}.weight" in ENDS else 0.5 for name in kept}
