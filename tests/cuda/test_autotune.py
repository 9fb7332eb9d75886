"""gr_mode: max-autotune on the emulated GPU. Timing all of DDNet there would take minutes, so
tests/unit/test_tune.c times a small network, and here the choices are planted."""

import signal

from tests.cuda.test_loader import STAGING_BYTES
from tests.e2e.test_autotune import KEPT, TUNED, export_with, plant, tune
from tests.e2e.test_resume import stop_after


def test_check_times_nothing_and_a_signal_ends_the_timing(fast_gpu_user):
    user, log = fast_gpu_user, fast_gpu_user.write("log", "")
    user.environment["EMULATOR_LOG"] = str(log)
    user.check(*TUNED)
    assert "graph" not in log.read_text()
    process = user.start("run", *TUNED)
    user.wait_until(process, lambda: "replay" in log.read_text())
    process.send_signal(signal.SIGINT)
    assert "after 0 of 1 epochs" in user.finish(process, 75).stderr
    assert not (user.run_dir() / "kernels.json").exists()


def test_a_resume_keeps_choices_that_the_plan_had_room_for(fast_gpu_user):
    user, words = fast_gpu_user, (*TUNED, "mp=bf16", "data.phantoms=1", "epochs=2")
    on_the_cpu, _ = tune(user, *words, "device=cpu")
    forward = [call for call in on_the_cpu["kernels"] if call.startswith("conv ")]
    usual = on_the_cpu | {"device_name": "Emulated GPU", "threads": 1, "kernels": {}}
    cudnn = usual | {"kernels": dict.fromkeys(forward, "conv_cudnn_2")}

    assert export_with(user, usual, *words) != (unbroken := export_with(user, cudnn, *words))
    peak = user.select("SELECT peak_bytes FROM epochs")[0]["peak_bytes"]
    assert peak == user.check(*words)["memory_bytes"] + STAGING_BYTES
    plant(user, cudnn, *words)
    stop_after(user, '"epoch":1', signal.SIGTERM, "run", *words)
    assert KEPT in user("resume", "last").stderr
    assert user.export() == unbroken
