"""Each cmocka test of tests/unit, in a process of its own."""

import os
import subprocess

import pytest

from tests.conftest import BUILD, emulated

NAMES = subprocess.check_output([BUILD / "bin/unit-tests", "--list"], text=True).split()


def run_test(build, name, environment):
    command = build / "bin/unit-tests", name
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert done.returncode == 0, output
    if "[  SKIPPED ]" in output:
        pytest.skip("needs TESTDATA")
    assert f"[       OK ] {name}" in output


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("cuda_")])
def test_unit(build, name):
    run_test(build, name, {})


@pytest.mark.parametrize("reverse", ["", "1"], ids=["forwards", "backwards"])
@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith("cuda_")])
def test_unit_on_the_emulator(build, name, reverse):
    run_test(build, name, emulated(build) | {"EMULATOR_REVERSE": reverse})
