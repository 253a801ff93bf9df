"""Building a graph with no cycle out of edges that may have some. Nothing here recurses."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import chain


class Acyclic[Node: Hashable]:
    def __init__(self) -> None:
        self.blockers: defaultdict[Node, dict[Node, None]] = defaultdict(dict)
        self._dependents: defaultdict[Node, list[Node]] = defaultdict(list)

    def admit(self, wanted: Mapping[Node, list[Node]]) -> list[tuple[Node, Node]]:
        """Add edges, and return the (task, blocker) pairs that would have closed a cycle.

        Edges that were admitted before stay, so the most important go in first.
        """
        wanted = {node: blockers for node, blockers in wanted.items() if blockers}
        order = finish_order(wanted, lambda n: chain(self.blockers[n], wanted.get(n, ())))
        knot = self._knots(order, wanted)
        refused = []
        for node in order:
            blockers = dict.fromkeys(wanted.get(node, ()))
            # Only an edge inside a knot can close a cycle, so a tidy file needs no search.
            tangled = any(knot[blocker] == knot[node] for blocker in blockers)
            waiting = self._waiting_for(node, knot) if tangled else ()
            for blocker in blockers:
                if blocker in waiting:
                    refused.append((node, blocker))
                elif blocker not in self.blockers[node]:
                    self.blockers[node][blocker] = None
                    self._dependents[blocker].append(node)
        return refused

    def _waiting_for(self, start: Node, knot: dict[Node, int]) -> set[Node]:
        def in_knot(node: Node) -> Iterable[Node]:
            return (each for each in self._dependents[node] if knot.get(each) == knot[start])

        return set(finish_order([start], in_knot))

    def _knots(self, order: list[Node], wanted: Mapping[Node, list[Node]]) -> dict[Node, int]:
        """Number the strongly connected components, by Kosaraju's method."""
        dependents: dict[Node, list[Node]] = {node: [] for node in order}
        for node in order:
            for blocker in chain(self.blockers[node], wanted.get(node, ())):
                dependents[blocker].append(node)
        knot: dict[Node, int] = {}
        for number, start in enumerate(reversed(order)):
            todo = [start]
            while todo:
                if (node := todo.pop()) not in knot:
                    knot[node] = number
                    todo += dependents[node]
        return knot


def finish_order[Node: Hashable](
    starts: Iterable[Node], below: Callable[[Node], Iterable[Node]]
) -> list[Node]:
    """All that can be reached. Cycles aside, each node comes after those below it."""
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[Node] = []
    rest: list[Iterator[Node]] = [iter(starts)]
    while rest:
        for node in rest[-1]:
            if node not in seen:
                seen.add(node)
                path.append(node)
                rest.append(iter(below(node)))
                break
        else:
            rest.pop()
            if path:
                order.append(path.pop())
    return order
