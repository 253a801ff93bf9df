"""A test that asks for `store`, `graph` or `cli` runs once on every store.

`@pytest.mark.parametrize("store", ["files"], indirect=True)` narrows that.
"""

import gc
import os
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import outlive
from support import Cli, Clock
from support.children import Children
from support.postgres import Cluster

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or every collection, here and in forked children, walks all that tests import


def _move_home(patch, folders):
    home = Path(tempfile.mkdtemp(prefix="home-", dir=folders.getbasetemp()))
    patch.setenv("HOME", str(home))
    patch.setenv("XDG_STATE_HOME", str(home / "state"))
    return home


@pytest.fixture(scope="session", autouse=True)
def _apart_from_the_machine(tmp_path_factory):
    """No attempt, repository, workspace or settings around the tests can reach them."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if re.match("OUTLIVE_(?!TEST_)|GIT_|XDG_.*_HOME", name):
                patch.delenv(name)
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path_factory.getbasetemp()))
        _move_home(patch, tmp_path_factory)  # for fixtures that several tests share
        yield


@pytest.fixture(autouse=True)
def home(tmp_path_factory):
    """This test's own HOME, outside `tmp_path`. XDG_STATE_HOME is `state` in it."""
    with pytest.MonkeyPatch.context() as patch:  # not `monkeypatch`, which a test may undo
        yield _move_home(patch, tmp_path_factory)


@pytest.fixture(scope="session")
def cluster():
    """This process's throwaway PostgreSQL. A test that stops a server makes its own."""
    with Cluster(autovacuum="off") as cluster:  # it takes locks and keeps dead rows, at any moment
        yield cluster


@pytest.fixture(params=["files", "sqlite", "postgres"])
def store(request):
    """What to pass as `store=` or `--store`. On PostgreSQL, the URL of a new named graph."""
    if request.param == "postgres":
        return request.getfixturevalue("cluster").new_graph()
    return request.param


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "workspace"
    folder.mkdir()
    return folder


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def graph(workspace, store, clock):
    """On an injected clock."""
    with outlive.open(workspace, store=store, clock=clock) as graph:
        yield graph


@pytest.fixture
def live(workspace, store):
    """The same workspace on the real clock, for tests that also start processes."""
    with outlive.open(workspace, store=store) as graph:
        yield graph


@pytest.fixture
def children(workspace, store):
    children = Children(workspace, store)
    yield children
    children.close()


@pytest.fixture
def cli(workspace, store):
    cli = Cli(workspace, store)
    yield cli
    cli.close()
