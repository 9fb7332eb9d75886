import pytest

from tests.conftest import BUILD, emulated
from tests.e2e.user import User


@pytest.fixture
def gpu_user(build, tmp_path):
    with User(build / "bin/ddrun", tmp_path) as user:
        user.environment |= emulated(build)
        yield user


@pytest.fixture
def fast_gpu_user(tmp_path):
    with User(BUILD / "bin/ddrun", tmp_path) as user:
        user.environment |= emulated(BUILD)
        yield user
