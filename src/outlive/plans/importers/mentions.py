"""Task ids in a checklist's text, and the order that its sentences state."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator

# T012, T011a, T-012, T012.1 or T012-b. In T012-T014, the tail is another id.
_TAIL = r"[._-](?!T-?[0-9])(?:[0-9]{1,3}[a-z]?|[A-Za-z][0-9]?)(?!\w)"
T_ID = rf"T-?[0-9]{{1,9}}+[A-Za-z]{{0,3}}[0-9]{{0,3}}(?>(?:{_TAIL}){{0,3}})(?!\w)"
NUMBER = r"[0-9]{1,4}[a-z]?(?>(?:\.[0-9]{1,4}[a-z]?){0,9})"

_VERB = r"(?<![a-z])(?:depends(?: on)?|dependenc(?:y|ies)(?=\**:)|deps|blocked by)"
_ON_IDS = re.compile(
    rf"{_VERB}[*:\s]*+((?>(?:{T_ID}|[\s,&+/*`\u2013-]|\.\.|(?:and|to|through)\b|\([^()]{{0,80}}\))+))",
    re.I,
)
_ON_NUMBERS = re.compile(
    rf"{_VERB}[*\s]*+(:?[*_\s]*+(?:tasks? )?)((?>(?:{NUMBER}|[ ,&]|and\b|tasks?\b)+))", re.I
)
_RANGE = re.compile(rf"({T_ID})(?:\s*(?:[-\u2013]|\.\.|to|through)\s*({T_ID}))?")

_GROUP = re.compile(
    r"\b(US|user stor(?:y|ies)|stor(?:y|ies)|phases?)[ -]?"
    r"((?>(?:[0-9]{1,3}(?:\.[0-9]{1,3})?(?:[,&/+\u2013 -]|and ){0,3}){1,20}))",
    re.I,
)
_AFTER = re.compile(
    r"\b(?:depend(?:s|ent)? (?:only )?on|depends|dependenc(?:y|ies)(?=:| on)|prerequisites?(?=:)"
    r"|requires?|needs|after|blocked by|builds on|extends)\b",
    re.I,
)
_BEFORE = re.compile(r"\u2192|->|\b(?:before|blocks)\b", re.I)
# What follows one of these no longer says what must come first.
_TURN = re.compile(r"\b(?:independent|parallel|no|not|may|but|optional|while|without)", re.I)
_ASIDE = re.compile(r"\([^()]*\)")


class TaskIds:
    """The `T012` ids of one file, which give a range its members."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = sorted(set(ids), key=_rank)

    def named_in(self, text: str) -> Iterator[str]:
        for first, last in _RANGE.findall(text):
            yield first
            if last:
                start = bisect_left(self._ids, _rank(first), key=_rank)
                yield from self._ids[start : bisect_right(self._ids, _rank(last), key=_rank)]

    def blockers_in(self, text: str) -> Iterator[str]:
        """What a task's own text says that it depends on."""
        for clause in _ON_IDS.findall(text):
            yield from self.named_in(re.sub(r"\([^()T]*\)", "", clause))


def numbered_blockers_in(text: str, known: Collection[str]) -> Iterator[str]:
    """`depends on 1.2` and `depends on task 3` name tasks. `depends on 3 services` does not."""
    for lead, clause in _ON_NUMBERS.findall(text):
        numbers = re.findall(NUMBER, clause)
        yield from (n for n in numbers if n in known and (lead.strip() or "." in n))


def groups_in(text: str) -> Iterator[str]:
    """The stories and phases that the text names, as `US2` and `phase-4`."""
    for word, numbers in _GROUP.findall(text):
        prefix = "phase-" if word.lower().startswith("phase") else "US"
        for first, last in re.findall(r"([0-9.]+)(?:[-\u2013]([0-9]+))?", numbers):
            span = range(int(first), int(last) + 1) if last and first.isdigit() else [first]
            yield from (f"{prefix}{number}" for number in span)


def stated_order(
    line: str, ids: TaskIds, about: str | None = None
) -> Iterator[tuple[list[str], list[str]]]:
    """From a line of prose: some tasks, stories or phases, and those that they wait for.

    `about` is the subject of a sentence that has none, such as "Depends on US1".
    """

    def named(text: str) -> list[str]:
        text = _ASIDE.sub("", _TURN.split(text)[0])
        return [*groups_in(text), *ids.named_in(text)]

    subjects = [about] if about else []
    for sentence in re.split(r"[.;]\s| [-\u2013\u2014] ", re.sub("[*`]", "", line[:2000]).strip()):
        lead, *rest = _AFTER.split(sentence, maxsplit=1)
        steps = [named(step) for step in _BEFORE.split(_TURN.split(lead)[0])]
        yield from zip(steps[1:], steps, strict=False)
        subjects = named(_BEFORE.split(lead)[0].partition(":")[0]) or subjects
        if rest and not re.search(r"\b(?:no|not)\b", lead, re.I):
            yield subjects, named(_BEFORE.split(rest[0])[0])


def _rank(task_id: str) -> tuple[int, str]:
    return int(re.findall("[0-9]+", task_id)[0]), task_id
