"""Fixtures for tests of agents and git. A conftest.py imports them."""

import pytest

from support.coding import Project
from support.landing import Night


@pytest.fixture
def store(request):
    """These tests are about processes and git. One that needs another store asks for it."""
    name = getattr(request, "param", "files")
    return request.getfixturevalue("cluster").new_graph() if name == "postgres" else name


@pytest.fixture
def folder(cli, tmp_path):
    """A workspace that is in no repository."""
    return Project(cli, tmp_path / "stage")


@pytest.fixture
def project(folder):
    """A repository whose agent is a coding agent."""
    return folder.init()


@pytest.fixture
def night(cli, tmp_path):
    """A repository whose agent is a plain program."""
    return Night(cli, tmp_path / "stage").init()
