"""Each cmocka test of tests/unit, in a process of its own."""

import os
import subprocess

import pytest

from tests.conftest import BUILD, BUILDS, emulated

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


def emulated_cases():
    """Both thread orders, of which the first is sanitized. The slow VGGs take an order each."""
    for name in (name for name in NAMES if name.startswith("cuda_")):
        if "vgg" in name:
            yield name, "forwards" if "vgg16" in name else "backwards", "plain"
        else:
            yield name, "forwards", "sanitized"
            yield name, "backwards", "plain"


@pytest.mark.parametrize("name, order, kind", list(emulated_cases()))
def test_unit_on_the_emulator(name, order, kind):
    reverse = "1" if order == "backwards" else ""
    run_test(BUILDS[kind], name, emulated(BUILDS[kind]) | {"EMULATOR_REVERSE": reverse})
