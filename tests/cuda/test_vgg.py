"""The VGG losses over the emulator."""

import pytest

from tests.e2e.test_vgg import VGG16, write_weights

WORDS = *VGG16, "epochs=2", "residual=true", "mp=bf16"


def test_keeping_features_changes_no_bit_and_agrees_with_the_cpu(fast_gpu_user):
    user = fast_gpu_user
    write_weights(user)
    kept, on_cpu = (user.train(*WORDS, f"device={device}") for device in ("cuda", "cpu"))
    user.environment["EMULATOR_MEMORY"] = "500000000"
    remade = user.train(*WORDS, "device=cuda", "--again")
    assert user.export(kept["id"]) == user.export(remade["id"])
    assert user.epochs(kept)[1]["flops"] < user.epochs(remade)[1]["flops"]
    for ours, theirs in zip(user.epochs(kept), user.epochs(on_cpu), strict=True):
        assert ours["train_vgg"] == pytest.approx(theirs["train_vgg"], rel=2**-6)
