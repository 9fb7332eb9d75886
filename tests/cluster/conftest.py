import os

import pytest

from tests.cluster.cluster import Cluster, ClusterUser, obstacle
from tests.conftest import BUILD
from tests.e2e.user import User


@pytest.fixture
def cluster():
    if reason := obstacle():
        (pytest.fail if os.environ.get("DDRUN_REQUIRE_CLUSTER") else pytest.skip)(reason)
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def user(build, tmp_path, cluster):
    with ClusterUser(build / "bin/ddrun", tmp_path, cluster) as user:
        yield user


@pytest.fixture
def fast_user(tmp_path, cluster):
    with ClusterUser(BUILD / "bin/ddrun", tmp_path, cluster) as user:
        yield user


@pytest.fixture
def laptop(build, tmp_path):
    """A user with no Slurm, whatever this machine has."""
    with User(build / "bin/ddrun", tmp_path) as user:
        user.environment["PATH"] = str(tmp_path / "bin")
        yield user
