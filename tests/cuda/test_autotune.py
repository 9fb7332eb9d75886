"""gr_mode: max-autotune on the emulated GPU, whose timings say nothing of a real one's."""

import signal

from tests.e2e.test_autotune import export_with, tune


def test_timing_replays_captures_and_changes_nothing_but_the_kernels(fast_gpu_user):
    user, words = fast_gpu_user, ("tiny.yaml", "mp=fp16", "gr_mode=max-autotune")
    log = user.folder / "log"
    user.environment["EMULATOR_LOG"] = str(log)
    planned = user.check(*words)["memory_bytes"]
    assert not log.exists()

    process = user.start("run", *words)
    user.wait_until(process, lambda: log.exists() and "graph" in log.read_text())
    process.send_signal(signal.SIGINT)
    user.finish(process, 75)
    assert not (user.run_dir() / "kernels.json").exists()

    choices, export = tune(user, *words)
    assert choices["device_name"] == "Emulated GPU"
    assert log.read_text().count("graph") > 2 * len(choices["kernels"]) > 0
    assert export_with(user, choices, *words) == export
    assert user.select("SELECT peak_bytes FROM epochs") == [{"peak_bytes": planned}]
