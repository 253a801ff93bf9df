"""`outlive.open`: a graph, with the parts from higher layers that it cannot import itself."""

import os

from outlive.evolution import StrategyPicker
from outlive.graph import Graph, open_graph
from outlive.model.policy import DEFAULT_POLICY, RestartPolicy
from outlive.store.session import Clock


def open(
    path: str | os.PathLike[str] = ".",
    store: str | None = None,
    clock: Clock | None = None,
    policy: RestartPolicy = DEFAULT_POLICY,
) -> Graph:
    """Open the graph of the workspace at `path`. Nothing is created until the first write."""
    graph = open_graph(path, store, clock, policy)
    graph.picker = StrategyPicker(graph)
    return graph
