"""Finding a cycle without recursion, so that a chain can be as long as memory allows."""

from collections.abc import Hashable, Iterable, Mapping


def find_cycle[Node: Hashable](blockers: Mapping[Node, Iterable[Node]]) -> list[Node] | None:
    """A path on which each node waits for the next and the last is the first, or None."""
    cleared: set[Node] = set()
    for start in blockers:
        if start in cleared:
            continue
        path = {start: iter(blockers[start])}
        while path:
            node = next(reversed(path))
            for blocker in path[node]:
                if blocker in path:
                    nodes = list(path)
                    return [*nodes[nodes.index(blocker) :], blocker]
                if blocker not in cleared and blocker in blockers:
                    path[blocker] = iter(blockers[blocker])
                    break
            else:
                cleared.add(path.popitem()[0])
    return None


def spell_cycle(names: list[str]) -> str:
    if len(names) > 12:
        names = [*names[:6], f"({len(names) - 10:,} more)", *names[-4:]]
    return " -> ".join(names)
