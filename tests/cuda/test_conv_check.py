"""The check of our convolutions against cuDNN's, with sound and with faulty tensor cores."""

import re

import pytest
import tifffile

from tests.e2e.test_ranks import prepare
from tests.e2e.user import make_pair

WRONG = "CONVOLUTIONS IS WRONG"
# Channels in sixteens before pruning, and in odd numbers after.
PRUNING = "retrain=1", "prune.type=l1_struc", "prune.amount=0.8"
PRUNED = "tiny.yaml", "mp=bf16", "data.phantoms=1", *PRUNING


@pytest.fixture
def user(fast_gpu_user):
    del fast_gpu_user.environment["DDRUN_CUDA_CONV"]
    return fast_gpu_user


def test_sound_kernels_pass_doctor(user):
    assert user.rows("doctor")[1]["self_test"] == "passed"


@pytest.mark.parametrize("fault", ["1", "nan"])
def test_doctor_names_a_wrong_kernel(user, fault):
    user.environment["EMULATOR_FAULT"] = fault
    report = user("doctor", status=1).stdout
    assert "FAILED" in report and "conv_mma 7x7, from 1 channels to 16 in bf16" in report


def test_a_check_that_passes_leaves_no_trace_in_a_run(user):
    user.environment["EMULATOR_REVERSE"] = "1"
    assert "convolutions" not in user("run", *PRUNED).stderr.lower()
    checked = user.export()
    user.environment["DDRUN_CUDA_CONV"] = "unchecked"
    user("run", *PRUNED, "--again")
    assert user.export() == checked
    assert len(user.select("SELECT DISTINCT peak_bytes FROM epochs")) == 1


def test_a_run_and_enhance_go_on_through_cudnn(user):
    tifffile.imwrite(user.folder / "in.tif", make_pair((32, 32), 0)[0])

    def work(name):
        said = user("run", *PRUNED, "--again").stderr
        said += user("enhance", "last", "in.tif", "-o", name, "mp=fp16").stderr
        return said.count(WRONG), user.export(), tifffile.imread(user.folder / name).tobytes()

    user.environment["EMULATOR_FAULT"] = "nan"
    assert WRONG not in user("check", *PRUNED).stderr
    warnings, *results = work("fallen-back.tif")
    user.environment["DDRUN_CUDA_CONV"] = "cudnn"
    assert warnings == 2 and (0, *results) == work("cudnn.tif")


def test_one_faulty_rank_is_named_and_keeps_in_step(user):
    prepare(user).environment |= {"EMULATOR_GPUS": "2", "EMULATOR_FAULT": "nan"}
    said = user("run", "ranks.yaml", "ranks=2", "device=cuda", "mp=bf16", "data.phantoms=4").stderr
    # Weights that had drifted apart would bring a second.
    (warning,) = re.findall(r"warning: .*rank.*", said, re.IGNORECASE)
    assert f"{WRONG} ON THE GPU OF RANK 1" in warning
    (epoch,) = user.select("SELECT * FROM epochs")
    assert epoch["skipped_steps"] == 0 and epoch["val_loss"] > 0
