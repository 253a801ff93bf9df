"""A dry run does all that a real one does but commit, so it reports and refuses in the same way."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryDirectory

from outlive.graph import Graph, open_graph


class _RollBack(Exception):
    pass


@contextmanager
def rolled_back(graph: Graph) -> Iterator[Graph]:
    """A graph like this one, on which nothing that the block does will last."""
    with ExitStack() as stack:
        if not graph.exists():  # even a write that is rolled back would create the workspace
            folder = stack.enter_context(TemporaryDirectory())
            graph = stack.enter_context(open_graph(folder, "sqlite"))
        with suppress(_RollBack), graph.transaction():
            yield graph
            raise _RollBack
