import pytest

from tests.conftest import BUILD
from tests.e2e.user import User


@pytest.fixture
def user(build, tmp_path):
    with User(build / "bin/ddrun", tmp_path) as user:
        yield user


@pytest.fixture
def fast_user(tmp_path):
    """For runs that are too long, or too many, for the sanitized build."""
    with User(BUILD / "bin/ddrun", tmp_path) as user:
        yield user
