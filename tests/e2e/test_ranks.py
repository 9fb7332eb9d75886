"""Several ranks on CPUs, under ddrun's own PMIx server and under mpirun."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tests.conftest import BUILD
from tests.e2e.shims import preload
from tests.e2e.test_resume import stop_after
from tests.e2e.test_steady import write_shifted_tissue
from tests.e2e.user import METRICS, PLAIN, User, write_pairs

SPEC = "epochs: 1\nthreads: 1\ndevice: cpu\ndata: {phantoms: 5, size: 32}\n" + PLAIN
ENDLESS = "run", "ranks.yaml", "epochs=100000"

CAN_RUN = (BUILD / "lib/ddrun/mpi.so").exists() and b"libpmix" in (BUILD / "bin/ddrun").read_bytes()
pytestmark = pytest.mark.skipif(not CAN_RUN, reason="needs PMIx and Open MPI")


def prepare(user):
    user.write("ranks.yaml", SPEC)
    # Open MPI and PMIx keep what they allocate.
    user.environment["ASAN_OPTIONS"] += ":detect_leaks=0"
    user.environment["DDRUN_TEST_MARK"] = str(user.folder)
    return user


@pytest.fixture
def ranked(fast_user):
    yield prepare(fast_user)
    for pid in processes(fast_user):
        os.kill(pid, signal.SIGKILL)


@pytest.fixture
def mpirun(ranked):
    """Takes mpirun's words, in which "ddrun" is the program."""
    if not shutil.which("mpirun"):
        pytest.skip("needs mpirun")
    with User("mpirun", ranked.folder) as launcher:
        launcher.environment = ranked.environment | {
            "PATH": f"{BUILD}/bin:{os.environ['PATH']}",
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_rmaps_base_oversubscribe": "1",
            "OMPI_MCA_hwloc_base_binding_policy": "none",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,vader",
            "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
            "OMPI_MCA_btl_vader_backing_directory": str(ranked.folder),
        }
        yield launcher


def processes(user):
    """The environment of each live process that descends from this user's commands, by its id."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            entries = path.read_bytes().decode(errors="replace").split("\0")
        except OSError:
            continue
        if f"DDRUN_TEST_MARK={user.folder}" in entries:
            found[int(path.parent.name)] = entries
    return found


def pid_of_rank(user, rank):
    (pid,) = (pid for pid, entries in processes(user).items() if f"PMIX_RANK={rank}" in entries)
    return pid


def assert_no_process_stays(user):
    deadline = time.monotonic() + 60
    while processes(user):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def checkpoint(run):
    return safetensors.numpy.load((Path(run["dir"]) / "last.ckpt").read_bytes()[24:])


def joined(run, prefix, suffix=""):
    tensors = sorted(checkpoint(run).items())
    return np.concatenate(
        [t.ravel() for name, t in tensors if name.startswith(prefix) and name.endswith(suffix)]
    )


def gradient(run):
    """After one step, Adam's first moment is a tenth of it."""
    return 10 * joined(run, "adam.first.").astype("f8")


def distance(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def train_on(user, names, *words):
    folder = user.folder / names
    if not folder.exists():
        write_pairs(folder, counts=(3, 1, 1))
        for path in folder.glob("train/*/*"):
            if path.stem not in names:
                path.unlink()
    return user.train("ranks.yaml", "data.phantoms=none", f"data.dir={names}", *words)


def train(user, *words):
    return user.train("ranks.yaml", *words)


def test_the_first_step_of_two_ranks_is_the_average_of_theirs_alone(user):
    prepare(user)
    alone = [train_on(user, name) for name in "ab"]
    both = train_on(user, "ab", "ranks=2")
    assert distance(gradient(both), np.mean([gradient(run) for run in alone], axis=0)) < 1e-6
    losses = [user.epochs(run)[0]["train_loss"] for run in (*alone, both)]
    assert losses[2] == pytest.approx(np.mean(losses[:2]), rel=1e-6)
    assert user.epochs(both)[0]["flops"] == 2 * user.epochs(alone[0])[0]["flops"]


@pytest.mark.parametrize(
    "names, ranks, batch", [("ab", 2, 1), ("abc", 2, 2), ("ab", 3, 1)], ids=["even", "2+1", "idle"]
)
def test_with_sync_bn_ranks_equal_one_rank_with_their_whole_batch(ranked, names, ranks, batch):
    # Rounding can tip an activation over the kink of its ReLU, which alone moves the gradient by
    # 1e-3, so the biases keep them all well clear of it.
    train(ranked, "epochs=0")
    weights = safetensors.numpy.load(ranked.export())
    for name in weights:
        if name.endswith(".bias") and weights[name[:-4] + "weight"].ndim == 4:
            weights[name] = weights[name] + 8
    safetensors.numpy.save_file(weights, ranked.folder / "smooth.safetensors")
    common = "loss.ms_ssim=0", "sync_bn=true", "init=smooth.safetensors"
    one = train_on(ranked, names, f"batch_size={len(names)}", *common)
    many = train_on(ranked, names, f"ranks={ranks}", f"batch_size={batch}", *common)
    assert distance(gradient(many), gradient(one)) < 1e-4
    for statistic in ("running_mean", "running_var"):
        assert distance(joined(many, "model.", statistic), joined(one, "model.", statistic)) < 1e-5
    assert ranked.epochs(many)[0]["train_loss"] == pytest.approx(
        ranked.epochs(one)[0]["train_loss"], rel=1e-5
    )


def test_every_image_is_scored_once_and_by_the_same_weights(ranked):
    write_pairs(ranked.folder / "ct", counts=(5, 4, 2))
    data = "data.phantoms=none", "data.dir=ct", "eval_stats=running"
    done = ranked("run", "ranks.yaml", *data, "ranks=3", "epochs=2", "lr=1e-3")
    assert "drifted" not in done.stderr and done.stderr.count("epoch 2/2") == 1
    (many,) = ranked.select("SELECT * FROM runs")
    ranked.export()
    one = train(ranked, *data, "init=weights.safetensors", "lr=0", "epochs=0")
    scores = f"SELECT file, {', '.join(METRICS)} FROM scores WHERE run_id = ?"
    assert ranked.select(scores, many["id"]) == ranked.select(scores, one["id"])
    assert len(ranked.select(scores, many["id"])) == 2

    shutil.rmtree(ranked.folder / "ct/test")
    shutil.copytree(ranked.folder / "ct/val", ranked.folder / "ct/test")
    on_val = train(ranked, *data, "init=weights.safetensors", "epochs=0", "data.allow=overlap")
    last = ranked.epochs(many)[-1]
    assert (last["val_images"], last["val_psnr"]) == (4, on_val["test_psnr"])
    assert last["slowest_comm_seconds"] > 0 and 0 < last["comm_seconds"] < last["train_seconds"]
    assert last["slowest_rank"] in (0, 1, 2) and last["slowest_rank_seconds"] > 0
    assert (many["ranks"], many["ranks_used"]) == (3, 3) and "Open MPI" in many["libraries"]


def test_every_rank_scores_the_same_calibrated_average(ranked):
    write_shifted_tissue(ranked.folder / "ct")
    for dose in ("LQ", "HQ"):  # a second image, which the second rank scores
        shutil.copy(*(ranked.folder / f"ct/test/{dose}/{name}.tif" for name in ("test0", "test1")))
    words = "data.dir=ct", "data.patch=32", "eval_stats=running", "lr=1e-3", "epochs=2"
    done = ranked("run", "bare.yaml", *words, "threads=1", "device=cpu", "ranks=2")
    first, second = ranked.select("SELECT psnr, bias_hu FROM scores")
    assert first == second and abs(first["bias_hu"]) < 1 and "drifted" not in done.stderr


def test_a_stop_while_the_sparsity_rises_changes_no_byte(ranked):
    words = "run", "ranks.yaml", "ranks=2", "width=4", "retrain=9", "prune.epochs=8"
    ranked(*words, "prune.type=l1_struc")
    unbroken = ranked.export()
    shutil.rmtree(ranked.results)
    stop_after(ranked, '"epoch":2', signal.SIGTERM, *words, "prune.type=l1_struc")
    assert "drifted" not in ranked("resume", "last").stderr
    assert ranked.export() == unbroken


def test_loaders_launchers_and_stops_all_give_the_same_bytes(ranked, mpirun):
    words = "run", "ranks.yaml", "epochs=2", "retrain=2", "prune.type=l1_struc", "mp=fp16"
    words += "lr_scaling=linear", "warmup_epochs=1", "data.augment=true", "schedule=constant"
    run = ranked.train(*words[1:], "ranks=2")
    assert [epoch["lr"] for epoch in ranked.epochs(run)] == [1e-4, 2e-4, 2e-4, 2e-4]
    assert ranked.epochs(run)[0]["skipped_steps"] > 0
    unbroken = ranked.export()
    assert "already finished" in mpirun("-n", "2", "ddrun", *words).stderr

    shutil.rmtree(ranked.results)
    process = mpirun.start("-n", "2", "ddrun", *words, "loader=stream", "checkpoint_minutes=0")
    ranked.wait_for_record(process, '"began"')
    os.kill(pid_of_rank(ranked, 1), signal.SIGUSR1)
    assert "the checkpoint is saved" in mpirun.finish(process, 75).stderr
    ranked("resume", "last")
    assert ranked.export() == unbroken


def test_a_run_resumes_in_mid_epoch_with_another_number_of_ranks(ranked):
    data = "data.phantoms=4", "data.patch=32", "data.patches_per_slice=8", "lr=0"
    process = ranked.start("run", "ranks.yaml", *data, "ranks=2", "checkpoint_minutes=0")
    ranked.wait_until(process, lambda: list(ranked.results.glob("runs/*/previous.ckpt")))
    process.terminate()
    assert "stopped by SIGTERM after step" in ranked.finish(process, 75).stderr
    assert "it last ran with 2 ranks" in ranked("resume", "last", "ranks=3").stderr
    (run,) = ranked.select("SELECT * FROM runs")
    assert [row["ranks_used"] for row in ranked.select("SELECT * FROM attempts")] == [2, 3]
    # With no learning, the mean loss shows whether each sample counted once.
    alone = train(ranked, *data)
    assert ranked.epochs(run)[0]["train_loss"] == pytest.approx(
        ranked.epochs(alone)[0]["train_loss"], rel=1e-6
    )


def test_ranks_that_round_differently_are_brought_back_together(ranked, mpirun):
    words = "ddrun", "run", "ranks.yaml", "lr=1e-2"
    done = mpirun("-n", "1", *words, ":", "-n", "1", "env", "DDRUN_CPU_ISA=baseline", *words)
    if "AVX2" not in done.stderr:
        pytest.skip("needs two instruction sets")
    assert "rank 1's weights have drifted" in done.stderr


def test_rank_0_alone_times_the_kernels(ranked):
    done = ranked("run", "ranks.yaml", "ranks=2", "gr_mode=max-autotune", "profile=true")
    assert done.stderr.count("timed the kernels") == 1
    assert ranked.select("SELECT calls FROM timings WHERE kernel LIKE 'rank_begin%'") == [
        {"calls": 3}
    ]


@pytest.mark.parametrize("victim", ["rank 0", "rank 1", "launcher"])
def test_a_kill_leaves_no_process_and_a_resumable_run(ranked, victim):
    process = ranked.start(*ENDLESS, "ranks=2")
    ranked.wait_for_record(process, '"epoch"')
    os.kill(process.pid if victim == "launcher" else pid_of_rank(ranked, victim[-1]), 9)
    done = ranked.finish(process, -9 if victim == "launcher" else 1)
    assert_no_process_stays(ranked)
    (run,) = ranked.rows("ls")
    assert run["status"] == "lost"
    if victim != "launcher":
        assert f"{victim} (process" in done.stderr and f"{victim} (process" in run["reason"]

    process = ranked.start("resume", "last")
    ranked.wait_for_record(process, '"epoch"', attempt=2)
    process.send_signal(signal.SIGINT)
    ranked.finish(process, 75)
    epochs = [epoch["epoch"] for epoch in ranked.epochs(run)]
    assert epochs == list(range(1, len(epochs) + 1))


def test_killing_mpirun_leaves_no_process(ranked, mpirun):
    process = mpirun.start("-n", "2", "ddrun", *ENDLESS)
    ranked.wait_for_record(process, '"began"')
    process.kill()
    assert_no_process_stays(ranked)
    assert ranked.rows("ls")[0]["status"] == "lost"


# To end a job, mpirun wakes its ranks and sends them SIGTERM. If the one that gave up is still
# there by then, they all stop as if the user had asked.
SLOW_ABORT = """
#include <dlfcn.h>
#include <unistd.h>
int PMIx_Abort(int status, const char *text, void *ranks, size_t count)
{
    int (*real)(int, const char *, void *, size_t) = dlsym(RTLD_NEXT, "PMIx_Abort");
    real(status, text, ranks, count);
    for (;;)
        pause();
}
"""


@pytest.mark.parametrize("launcher, rank", [("own", 0), ("mpirun", 1)])
def test_a_hung_rank_is_named_and_ends_the_job(ranked, mpirun, launcher, rank):
    words = *ENDLESS, "rank_timeout=6"
    preload(mpirun, SLOW_ABORT)
    user = ranked if launcher == "own" else mpirun
    process = user.start(*((*words, "ranks=2") if user is ranked else ("-n", "2", "ddrun", *words)))
    ranked.wait_for_record(process, '"began"')
    os.kill(pid_of_rank(ranked, rank), signal.SIGSTOP)
    complaint = f"rank {rank} kept the others waiting for 6 s"
    assert user.finish(process, 1).stderr.count(complaint) == 1
    assert_no_process_stays(ranked)
    (run,) = ranked.rows("ls")
    assert run["status"] == "failed" and complaint in run["reason"]
    assert not list(ranked.results.glob(".waiting*"))


def test_a_failure_on_one_rank_is_recorded_with_its_number(ranked, mpirun):
    for copy in "ab":
        write_pairs(ranked.folder / copy)
    words = "ddrun", *ENDLESS, "data.phantoms=none", "loader=stream"
    preload(mpirun, SLOW_ABORT)
    process = mpirun.start("-n", "1", *words, "data.dir=a", ":", "-n", "1", *words, "data.dir=b")
    ranked.wait_for_record(process, '"began"')
    shutil.rmtree(ranked.folder / "b/train")
    mpirun.finish(process, 1)
    (run,) = ranked.rows("ls")
    assert run["status"] == "failed"
    assert run["reason"].startswith("rank 1: ") and "b/train" in run["reason"]


def test_all_the_ranks_agree_that_a_run_has_diverged(ranked):
    done = ranked("run", "ranks.yaml", "ranks=2", "lr=1e30", "epochs=3", status=1)
    assert done.stderr.count("error:") == 1 and ranked.rows("ls")[0]["status"] == "diverged"


def test_a_job_whose_sizes_or_settings_disagree_is_refused(ranked, mpirun):
    words = "ddrun", "run", "ranks.yaml"
    assert "ranks is 3, but the launcher started 2" in mpirun.refused("-n", "2", *words, "ranks=3")
    unlike = mpirun.refused("-n", "1", *words, ":", "-n", "1", *words, "seed=1")
    assert "rank 1 has other settings or data" in unlike
    assert ranked.refused("run", "ranks.yaml", "ranks=2", "data.patch=17").count("error:") == 1
    assert "at most 256" in ranked.refused("run", "ranks.yaml", "ranks=257")
    ranked.environment["SLURM_STEP_NUM_TASKS"] = "2"
    assert "srun --mpi=pmix" in ranked.refused("run", "ranks.yaml")


def test_the_ranks_get_a_spec_that_came_through_a_pipe(ranked):
    process = ranked.start("run", "--again", "/dev/stdin", "ranks=2", stdin=subprocess.PIPE)
    process.stdin.write(SPEC + "lr: 0.003\n")
    ranked.finish(process)
    assert ranked.select("SELECT lr, ranks_used FROM runs") == [{"lr": 0.003, "ranks_used": 2}]


def test_a_launcher_within_a_step_of_one_task_is_joined(ranked, mpirun):
    """As prterun is, which gives the job's size only through PMIx."""
    mpirun.environment["SLURM_STEP_NUM_TASKS"] = "1"
    mpirun("-n", "2", "env", "-u", "OMPI_COMM_WORLD_SIZE", "ddrun", "run", "ranks.yaml")
    assert ranked.select("SELECT ranks_used FROM runs") == [{"ranks_used": 2}]


TELL_STORE = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
int PMIx_Init(void *self, void *info, size_t count)
{
    fprintf(stderr, "store: %s\n", getenv("PMIX_MCA_gds"));
    return ((int (*)(void *, void *, size_t))dlsym(RTLD_NEXT, "PMIx_Init"))(self, info, count);
}
"""


def test_ranks_avoid_the_store_in_which_some_releases_of_pmix_hang(mpirun):
    preload(mpirun, TELL_STORE)
    said = mpirun("-n", "2", "ddrun", "run", "ranks.yaml").stderr.splitlines()
    assert {line for line in said if line.startswith("store: ")} == {"store: hash"}


def test_what_an_earlier_job_left_in_the_environment_is_an_error(ranked):
    ranked.environment |= {"PMIX_NAMESPACE": "gone", "PMIX_RANK": "0"}
    assert "PMIX_NAMESPACE is set" in ranked.refused("run", "ranks.yaml")
