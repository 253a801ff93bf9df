import pytest

from support.coding import Project
from support.landing import Night


@pytest.fixture
def store(request):
    """Git does most of the work here, so each command meets each store in just one test."""
    name = getattr(request, "param", "files")
    return request.getfixturevalue("cluster").new_graph() if name == "postgres" else name


@pytest.fixture
def project(cli, tmp_path):
    """A repository whose agent is a coding agent."""
    return Project(cli, tmp_path / "stage").init()


@pytest.fixture
def night(cli, tmp_path):
    """A repository whose agent is a plain program."""
    return Night(cli, tmp_path / "stage").init()
