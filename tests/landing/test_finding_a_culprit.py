"""The search alone, with a branch that is a set of numbers."""

from hypothesis import given
from hypothesis import strategies as st

from outlive.landing.search import find_culprit
from outlive.model.state import Outcome


class Branch:
    """A tree fails if it has all the changes of some fault."""

    def __init__(self, faults, output):
        self.faults, self.output, self.landed, self.checked = faults, output, set(), set()

    def attempt_landing(self, changes):
        tree = frozenset(self.landed | {*changes})
        self.checked.add(tree)
        if found := [n for fault in self.faults if fault <= tree for n in fault]:
            return Outcome("failed", f"its verify step failed\n\n{self.output(found)}")
        self.landed = set(tree)
        return None

    def search(self, changes):
        return find_culprit(list(changes), self.attempt_landing, lambda n: [f"src/file{n}.py"])


def naming(changes):
    return "\n".join(f"FAILED tests/file{n}.py" for n in changes)


numbers = st.integers(0, 11)


@given(
    st.lists(st.frozensets(numbers, min_size=1, max_size=2), max_size=4),
    st.sampled_from([naming, lambda _: "", lambda found: naming(n + 1 for n in found)]),
)
def test_only_a_change_that_fails_alone_is_blamed_whatever_the_output_suggests(faults, output):
    branch, waiting = Branch(faults, output), set(range(12))
    while found := branch.search(sorted(waiting)):
        culprit = found[0]
        assert any(fault <= branch.landed | {culprit} for fault in faults)
        waiting -= {culprit, *branch.landed}
    assert waiting <= branch.landed
    assert not any(fault <= branch.landed for fault in faults)


def test_one_in_sixteen_is_found_in_five_checks_or_in_two_if_the_output_names_its_file():
    for culprit in range(16):
        for output, checks in ((lambda _: "", 5), (naming, 2)):
            branch = Branch([{culprit}], output)
            assert branch.search(range(16))[0] == culprit
            assert len(branch.checked) == checks
