"""Runs whose convolutions do no work for the weights that were pruned."""

import shutil

import numpy as np
import pytest
import tifffile

from tests.e2e.test_pruning import outcome_of
from tests.e2e.user import make_pair

SMALL = "bare.yaml", "data.size=64", "threads=2", "prune.type=mag"
SPARSE = *SMALL, "retrain=1", "prune.amount=0.95"


@pytest.fixture
def user(fast_user):
    if "AVX2" not in fast_user("check", "bare.yaml").stdout:
        pytest.skip("only the AVX2 and AVX-512 kernels skip zeros")
    return fast_user


def sparse_layers(user):
    return {row["layer"] for row in user.rows("show", "last", "--layers") if row["sparse"]}


def test_a_sparse_run_counts_only_its_work_and_says_where_that_holds(user):
    plan, run = user.check(*SPARSE), user.train(*SPARSE)
    dense, sparse = (epoch["flops"] / plan["steps_per_epoch"] for epoch in user.epochs(run))
    assert dense == plan["flops_per_step"]
    assert sparse == pytest.approx(plan["sparse_flops_per_step"], rel=1e-3)
    assert sparse < dense / 3  # The layers of a few pixels stay dense.
    assert {"convT7", "dnet1.conv2_0"} <= sparse_layers(user)
    assert not {"conv1", "convT8"} & sparse_layers(user)
    done = user("table", "--metrics", "psnr,train_seconds")
    assert "saves none on a GPU" in done.stdout + done.stderr


@pytest.mark.parametrize("settings", ["prune.hold=false", "prune.amount=0.5", "mp=bf16"])
def test_these_stay_dense(user, settings):
    words = [word for word in SPARSE if word.split("=")[0] != settings.split("=")[0]]
    assert "these zeros save no work" in user("check", *words, settings).stdout
    first, second = user.epochs(user.train(*words, settings))
    assert first["flops"] == second["flops"]
    assert not sparse_layers(user)


def test_kills_change_no_byte_while_layers_turn_sparse(user, tripwire):
    words = (
        "run",
        *SMALL,
        "retrain=3",
        "prune.epochs=3",
        "prune.amount=0.93",
        "checkpoint_minutes=0",
    )
    user(*words)
    flops = [row["flops"] for row in user.select("SELECT flops FROM epochs ORDER BY epoch")]
    assert flops[0] > flops[2] > flops[3]
    unbroken = outcome_of(user)
    shutil.rmtree(user.results)
    while tripwire.kill(user, *words, at=5, on="rename"):
        pass
    assert user.select("SELECT 1 FROM attempts WHERE from_epoch >= 2 AND from_step > 0")
    assert outcome_of(user) == unbroken


@pytest.mark.parametrize("statistics", ["slice", "running"])
def test_enhance_gives_what_the_dense_kernels_do(user, statistics):
    user.train(*SPARSE, "lr=1e-2", f"eval_stats={statistics}")
    image = make_pair((96, 130), 0)[0]
    tifffile.imwrite(user.folder / "in.tif", image)
    user("enhance", "last", "in.tif", "-o", "sparse.tif", "--float")
    user.environment["DDRUN_CPU_ISA"] = "baseline"
    user("enhance", "last", "in.tif", "-o", "dense.tif", "--float")
    sparse, dense = (tifffile.imread(user.folder / f"{name}.tif") for name in ("sparse", "dense"))
    assert np.abs(dense - image).max() > 1
    assert np.abs(sparse - dense).max() < 0.01
