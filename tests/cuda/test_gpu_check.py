"""gpu-check: a short rehearsal from the bundle, and its schedule and report with made-up stages."""

import fcntl
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.e2e.test_ranks import CAN_RUN
from tests.e2e.user import User
from tests.gpu.report import Report
from tests.gpu.schedule import Schedule
from tests.gpu.stage import Outcome, Stage


@pytest.fixture
def check(bundled, tmp_path):
    with User(bundled / "gpu-check", tmp_path) as user:
        folders = tmp_path / "tools", Path(sys.executable).parent, user.environment["PATH"]
        user.environment["PATH"] = ":".join(map(str, folders))
        user.environment["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path / "cache")
        user.environment["TORCHDYNAMO_DISABLE"] = "1"  # Compiling would take minutes.
        user.write("tests/__init__.py", "raise SystemExit('these are the tests of someone else')")
        yield user


def results_in(path):
    rows = [line.split(" | ") for line in path.read_text().splitlines() if line.startswith("| ")]
    return {row[0][2:]: row[1] for row in rows[1:]}


def test_the_most_useful_stages_come_first_and_none_runs_without_a_gpu(check):
    assert check("--list").stdout.splitlines()[:7] == [
        "doctor",
        "an fp16 step against the CPU",
        "fp16 beside eager and graphed PyTorch",
        "fp16 beside compiled PyTorch",
        "two ranks over NCCL, fp32",
        "two ranks over NCCL, fp16",
        "enhance",
    ]
    assert "needs a GPU" in check(status=1).stderr
    assert "no stage matches" in check("--only", "nothing", status=1).stderr
    assert not (check.folder / "gpu-check.md").exists()


def test_a_rehearsal_runs_each_kind_of_stage_and_says_that_it_is_one(check):
    kinds = "fp16 step|compiled|enhance|batch 1,|patch recipe|sweep|rounds|lenet at|profile, lenet"
    check("--rehearse", "--minutes", "20", "--only", kinds)
    report = check.folder / "gpu-check.md"
    results = results_in(report)
    assert list(results) == check("--list").stdout.splitlines()
    assert set(results.values()) == {"passed", "not reached"}
    passed = [name for name, result in results.items() if result == "passed"]
    assert passed == check("--list", "--only", kinds).stdout.splitlines()
    text = report.read_text()
    assert text.startswith("# Rehearsal") and "no GPU result" in text and "| Emulated GPU |" in text
    for finding in "compiled channels-last takes", "l1_struc 0.5 is", "x) with 8", "conv_mma 5x5":
        assert finding in text


def test_a_second_call_goes_on_from_a_copy_of_the_report(check):
    # The first of these two stages fails, and the second hangs until it is told not to.
    script = '#!/bin/sh\ntest "$2" = racecheck || exit 3\necho >>"$TRIES"\nexec sleep "$NAP"\n'
    check.write("tools/compute-sanitizer", script).chmod(0o755)
    tries, first, copy = (check.folder / name for name in ("tries", "out/first.md", "copy.md"))
    check.environment |= {"TRIES": str(tries), "NAP": "1000"}
    words = "--rehearse", "--only", "sanitizer.*bf16", "--report"
    failing, hanging = (f"compute-sanitizer {tool}, bf16" for tool in ("memcheck", "racecheck"))

    process = check.start(*words, first)
    check.wait_until(process, lambda: tries.exists() and results_in(first)[failing] == "FAILED")
    process.send_signal(signal.SIGTERM)
    check.finish(process, 1)
    assert results_in(first)[hanging] == "not reached"

    copy.write_text(first.read_text())
    check.environment["NAP"] = "0"
    assert f"{failing}:" not in check(*words, copy, status=1).stdout
    assert (results_in(copy)[failing], results_in(copy)[hanging]) == ("FAILED", "passed")
    assert f"{failing}:" in check(*words, copy, "--again", status=1).stdout


def test_a_stage_that_time_does_not_reach_is_no_failure(check):
    check.write("tools/compute-sanitizer", "#!/bin/sh\nexec sleep 1000\n").chmod(0o755)
    check("--rehearse", "--only", "sanitizer", "--minutes", "0.1")
    assert set(results_in(check.folder / "gpu-check.md").values()) == {"not reached"}


@pytest.mark.skipif(not CAN_RUN, reason="needs PMIx and Open MPI")
def test_nccls_log_is_kept_when_ranks_fail(check):
    check.environment["EMULATOR_OUTAGE"] = "3"
    check("--rehearse", "--only", "NCCL, fp16", status=1)
    text = (check.folder / "gpu-check.md").read_text()
    assert "NCCL INFO rank 0" in text and "NCCL INFO rank 1" in text


def carry_out(*stages):
    outcomes = {}
    Schedule(list(stages), 4, outcomes.__setitem__).run(lambda: False)
    return outcomes


def shell(script, *words):
    return ["sh", "-c", script, *words]


def test_each_way_for_a_stage_to_end_is_told_apart():
    outcomes = carry_out(
        Stage("hangs", ["sleep", "1000"], 0.1),
        Stage("is missing", ["no-such-program"]),
        Stage("lacks something", shell("echo no torch; exit 77")),
        Stage("is unprepared", ["true"], preparation=Stage("compiling", ["false"])),
        Stage("is timed", shell("echo first; echo 2 ms"), runs_alone=True),
    )
    assert {name: outcome.result for name, outcome in outcomes.items()} == {
        "hangs": "FAILED",
        "is missing": "FAILED",
        "lacks something": "skipped",
        "is unprepared": "FAILED",
        "is timed": "passed",
    }
    assert outcomes["is timed"].finding == "2 ms"


def test_a_preparation_runs_beside_checks_and_is_paused_for_timings(tmp_path):
    mark, name = tmp_path / "checked", f"{tmp_path}/preparing"
    prepares = Stage("", shell('until [ -e "$1" ]; do sleep 0.01; done', name, mark))
    states = 'grep -lsa "$0ing" /proc/[0-9]*/cmdline | sed s/cmdline/status/ | xargs cat'
    is_stopped = f"until {states} | grep -q '^State:.T'; do sleep 0.01; done"
    outcomes = carry_out(
        Stage("first timing", shell(is_stopped, name[:-3]), runs_alone=True),
        Stage("prepared timing", ["true"], runs_alone=True, preparation=prepares),
        Stage("last timing", ["true"], runs_alone=True),
        Stage("check", ["touch", mark]),
    )
    assert list(outcomes) == ["first timing", "check", "prepared timing", "last timing"]
    assert {outcome.result for outcome in outcomes.values()} == {"passed"}


# The check goes no further than the call that starts the stage's process.
STALLED_AT_LAUNCH = """
import subprocess, time
class Stalling(subprocess.Popen):
    def __init__(self, command, **options):
        super().__init__(command, **options)
        if "stdout" in options:
            time.sleep(1000)
subprocess.Popen = Stalling
"""


@pytest.mark.parametrize("prelude", ["", STALLED_AT_LAUNCH], ids=["running", "launching"])
def test_no_process_of_a_stage_outlives_a_check_that_is_killed(tmp_path, prelude):
    lock = tmp_path / "lock"
    stage = shell('flock "$0" sh -c "touch $0.held; sleep 1000" & wait', str(lock))
    script = f"from tests.gpu.stage import *; a = Attempt(Stage('', {stage})); time.sleep(1000)"
    with User(sys.executable, tmp_path) as user:
        user.environment["TMPDIR"] = str(tmp_path)
        process = user.start("-c", prelude + script, cwd=ROOT)
        user.wait_until(process, (tmp_path / "lock.held").exists)
        with lock.open() as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    subprocess.run(["flock", "--timeout", "120", lock, "true"], check=True)


def test_a_report_is_read_back_whole_and_another_builds_is_kept(tmp_path):
    path, names = tmp_path / "report.md", ["a", "b, c"]
    report = Report(path, names, "build 1", False)
    output = "## b, c\n\n| b, c | passed | 1 |  |  |\n```\n  indented"
    report.outcomes["a"] = Outcome("FAILED", "status 1: <why>", "3", "H100", output)
    report.write()
    text = path.read_text()
    assert Report(path, names, "build 1", False).outcomes == report.outcomes
    for number, (build, is_rehearsal) in enumerate([("build 2", False), ("build 2", True)], 1):
        assert Report(path, names, build, is_rehearsal).outcomes["a"].result == "not reached"
        assert Path(f"{path}.{number}").exists()
    assert Path(f"{path}.1").read_text() == text
