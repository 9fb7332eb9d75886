"""A results folder that an earlier release wrote, under today's defaults."""

import hashlib
import json
import shutil
import sqlite3
import tarfile
from contextlib import closing

import numpy as np
import pytest
import tifffile
from safetensors.numpy import load

from tests.conftest import ROOT
from tests.e2e.released_results import FINISHED, STOPPED

DATA = {name: settings.split()[0] for name, settings in STOPPED.items()}


def with_released_results(user):
    with tarfile.open(ROOT / "tests/e2e/results-version-3.tar.gz") as archive:
        for member in archive:
            user.write(member.name, archive.extractfile(member).read())
    user.expected = json.loads((user.folder / "expected.json").read_text())
    return user


@pytest.fixture
def upgraded(user):
    return with_released_results(user)


def test_the_database_keeps_every_value_and_the_users_own_columns(upgraded):
    with closing(sqlite3.connect(upgraded.results / "results.db")) as db:
        db.executescript("ALTER TABLE runs ADD COLUMN Average REAL; UPDATE runs SET average = 7;")
    queries = [f"SELECT * FROM {table} ORDER BY 1, 2" for table in ("runs", "epochs", "scores")]
    before = [upgraded.select(query) for query in queries]
    assert "yours is renamed own_average" in upgraded("ls").stderr
    for rows, query in zip(before, queries, strict=True):
        for old, new in zip(rows, upgraded.select(query), strict=True):
            changed = {key for key, value in old.items() - new.items() if value is not None}
            assert changed <= {"dir", "Average"}
    (run,) = upgraded.rows("show", "patches")
    assert (run["own_average"], run["average"], run["clip"], run["mp"]) == (7, "false", 0, "false")
    assert (run["width"], run["loss_l1"], run["loss_mse"]) == ("auto", 0, 1)  # as it was trained
    assert run["test_bias_hu"] is None


def test_the_users_tables_and_views_stay_and_so_does_a_run_whose_folder_is_gone(upgraded):
    with closing(sqlite3.connect(upgraded.results / "results.db")) as db:
        db.executescript(
            "CREATE TABLE run_names AS SELECT id AS run_id, 'mine' AS name FROM runs;"
            "CREATE VIEW good AS SELECT name FROM runs WHERE test_psnr NOT NULL;"
            "ALTER TABLE runs ADD COLUMN rating INTEGER; UPDATE runs SET rating = length(name);"
        )
        (gone,) = db.execute("SELECT id FROM runs WHERE name = 'bare'").fetchone()
    shutil.rmtree(upgraded.results / "runs" / gone)
    said = upgraded("ls").stderr
    assert "yours is renamed own_run_names" in said and said.count("renamed") == 1
    assert upgraded.select("SELECT DISTINCT name FROM own_run_names") == [{"name": "mine"}]
    assert {row["name"] for row in upgraded.select("SELECT * FROM good")} == set(FINISHED)
    (run,) = upgraded.rows("ls", "rating=4", "name=bare")
    assert (run["id"], run["kept_parameters"]) == (gone, run["parameters"])
    assert upgraded("ls").stderr == ""


def test_only_a_spec_that_spells_out_an_old_runs_settings_finds_it(upgraded):
    ids = {run["name"]: run["id"] for run in upgraded.rows("ls")}
    for settings in FINISHED.values():
        assert upgraded.check("spec.yaml", *settings.split())["status"] == "new"
    original = ROOT / "configs/2dnet.yaml", "threads=1", "device=cpu"
    for name, settings in (FINISHED | STOPPED).items():
        if "data.dir=ct" in settings:
            assert upgraded.check(*original, *settings.split())["id"] == ids[name]
    undone = "mp=false", "clip=0", "average=false"
    assert (
        upgraded.check("spec.yaml", *FINISHED["patches"].split(), *undone)["id"] == ids["patches"]
    )


def test_every_old_run_exports_the_same_bytes_and_enhances(upgraded):
    for name in STOPPED:
        assert (
            hashlib.sha256(upgraded.export(name)).hexdigest() == upgraded.expected[name]["export"]
        )
    for name in ("residual", "resplit"):
        upgraded("enhance", name, "ct/test/LQ/a.tif", "-o", f"{name}.tif")
    ours, theirs = (tifffile.imread(upgraded.folder / f"{n}.tif") for n in ("residual", "enhanced"))
    assert np.abs(ours - theirs).max() < 1e-3
    low = tifffile.imread(upgraded.folder / "ct/test/LQ/a.tif")
    in_true_hu = tifffile.imread(upgraded.folder / "resplit.tif")
    assert in_true_hu.mean() == pytest.approx(low.mean(), abs=0.01)


@pytest.mark.parametrize("name", ["plain", "residual", "overlapping"])
@pytest.mark.sanitize_once
def test_an_old_run_resumes_under_the_settings_that_it_recorded(upgraded, name):
    (before,) = upgraded.rows("show", name)
    (run,) = upgraded.rows("resume", name, DATA[name])
    assert (run["id"], run["status"]) == (before["id"], "finished")
    losses = [epoch["train_loss"] for epoch in upgraded.epochs(run)]
    released = upgraded.expected[name]["losses"]
    assert losses[:2] == pytest.approx(released[:2], rel=1e-5)
    # A plain network of one channel magnifies rounding: the release's own two sets of kernels are
    # 2% apart by the eighth epoch.
    steady = len(released) if name == "residual" else 3
    assert losses[:steady] == pytest.approx(released[:steady], rel=1e-3)
    (after,) = upgraded.rows("show", name)
    for key in ("residual", "data_normalize", "mp", "clip", "average", "identity"):
        assert after[key] == before[key]
    assert after["data_faults"] == ("overlap" if name == "overlapping" else None)


def test_an_old_masked_and_tuned_run_resumes_with_its_zeros(fast_user):
    upgraded = with_released_results(fast_user)
    (before,) = upgraded.rows("show", "masked")
    assert (upgraded.results / "runs" / before["id"] / "kernels.json").exists()
    zeros = {name: values == 0 for name, values in load(upgraded.export("masked")).items()}
    (run,) = upgraded.rows("resume", "masked", DATA["masked"])
    epochs = upgraded.epochs(run)
    released = upgraded.expected["masked"]["losses"]
    assert [epoch["train_loss"] for epoch in epochs] == pytest.approx(released, rel=1e-3)
    assert epochs[-1]["sparsity"] == pytest.approx(0.99, abs=1e-3)
    for name, values in load(upgraded.export("masked")).items():
        assert values.ndim < 4 or not values[zeros[name]].any()


@pytest.mark.parametrize(
    "name, reason",
    [("resplit", "keeps each patient in one split"), ("classifier", "holds a validation split")],
)
def test_resume_says_why_a_run_whose_data_now_splits_otherwise_cannot_go_on(upgraded, name, reason):
    assert reason in upgraded.refused("resume", name, DATA[name])
    assert upgraded.rows("show", name)[0]["status"] == "interrupted"
