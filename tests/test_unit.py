"""Each cmocka test of tests/unit, in a process of its own."""

import subprocess

import pytest

from tests.conftest import BUILD

NAMES = subprocess.check_output([BUILD / "bin/unit-tests", "--list"], text=True).split()


@pytest.mark.parametrize("name", NAMES)
def test_unit(build, name):
    done = subprocess.run([build / "bin/unit-tests", name], capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert done.returncode == 0, output
    if "[  SKIPPED ]" in output:
        pytest.skip("needs TESTDATA")
    assert f"[       OK ] {name}" in output
