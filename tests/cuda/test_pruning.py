"""Pruning on the emulated GPU. None of this is a GPU result."""

import pytest

from tests.cuda.test_loader import STAGING_BYTES
from tests.e2e.test_pruning import (
    check_one_step_against_pytorch,
    check_the_record_of_work,
    check_zeros_hold,
)


@pytest.mark.parametrize("kind, amount", [("mag", 0.5), ("l1_struc", 0.29)])
def test_a_pruned_step_matches_pytorch(fast_gpu_user, kind, amount):
    check_one_step_against_pytorch(fast_gpu_user, kind, amount)


def test_zeros_hold_under_replay(fast_gpu_user):
    check_zeros_hold(fast_gpu_user, "mag", "data.phantoms=1")


def test_the_record_shows_which_types_save_work(fast_gpu_user):
    plan, narrow = check_the_record_of_work(fast_gpu_user)
    assert narrow["peak_bytes"] == plan["memory_bytes"] + STAGING_BYTES


@pytest.mark.parametrize("mp, amount", [("fp16", 0.5), ("bf16", 0.8)])
def test_the_narrow_step_is_captured_again_and_agrees_with_the_cpu(fast_gpu_user, mp, amount):
    user, log = fast_gpu_user, fast_gpu_user.folder / "log"
    user.environment["EMULATOR_LOG"] = str(log)
    settings = f"data.phantoms=3 batch_size=2 retrain=2 decay=0.1 residual=true mp={mp}"
    words = "tiny.yaml", *settings.split(), "prune.type=l1_struc", f"prune.amount={amount}"
    replayed = user.train(*words)
    events = [line.split()[0] for line in log.read_text().splitlines()]
    assert events.count("graph") == 3  # the narrow full batch, short one and evaluation
    assert user.export(replayed["id"]) == user.export(user.train(*words, "gr_mode=none")["id"])
    on_the_cpu = user.train(*words, "device=cpu")
    for ours, theirs in zip(user.epochs(replayed), user.epochs(on_the_cpu), strict=True):
        for column in ("train_loss", "val_loss", "flops", "sparsity"):
            assert ours[column] == pytest.approx(theirs[column], rel=1e-4)
