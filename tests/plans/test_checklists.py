import pytest

from outlive.plans import read_plan
from support.graphs import only
from support.plans import FIXTURES, do, load_path, load_text, outline
from support.runs import shown

pytestmark = only("sqlite")


def waves(graph):
    """Do all the work, and say what was ready together."""
    found = []
    while ready := [entry.view.key for entry in graph.ready()]:
        found.append(" ".join(key.removeprefix("p/") for key in ready))
        do(graph, *ready)
    return found


def test_spec_kit(graph):
    report = load_path(graph, FIXTURES / "tasks.md")
    assert waves(graph) == ["T002 T003", "T004", "T010", "T011 T011a", "T012 T020", "T030"]
    assert graph.counts()["done"] == report.added == 15
    assert shown(graph, "T011").subject == "Model a dish"
    assert "one for dishes" in shown(graph, "T004").description
    assert "A guest sees the menu" in shown(graph, "T012").description
    assert report.notes[0].startswith("Made no task of lines 4, 42: ")
    assert report.notes[1:] == ["Dropped line 35: its box has no task id."]


def test_a_box_ticked_out_of_turn_lets_nothing_jump_the_queue(graph):
    load_text(graph, "tasks.md", "- [ ] T1 a\n- [x] T2 b\n- [ ] T3 c\n")
    assert [entry.view.key for entry in graph.ready()] == ["p/T1"]


def test_a_stated_blocker_beats_the_implied_order(graph):
    report = load_text(graph, "tasks.md", "- [ ] T1 a (depends on T2)\n- [ ] T2 b\n")
    assert (outline(graph)["T1"], outline(graph)["T2"], report.held) == ("blocked T2", "ready", {})


def test_tasks_may_be_headings_and_a_list_that_repeats_them_is_a_summary(graph):
    text = """
## Phase 1: Shed
### - [x] T001 Pour the floor
### [ ] T002 Raise the walls
Use the long nails.
#### Done when
- [x] they stand
### T003 Paint
## In short
- [ ] T001 floor
"""
    report = load_text(graph, "tasks.md", text)
    assert outline(graph) == {"T001": "done", "T002": "ready T001", "phase-1": "blocked T001 T002"}
    details = "Use the long nails.\n#### Done when\n- [x] they stand\n"
    assert shown(graph, "T002").description.startswith(details)
    assert report.notes == [
        "Took line 10 for a summary of T001.",
        "Dropped line 8: T003 has no box.",
    ]


@pytest.mark.parametrize(
    ("sentence", "order"),
    [
        ("- **User Story 2 (P2)**: Depends on US1", ["T1 T3", "T2"]),
        ("- **User Story 1**: DEPENDS on User Stories 2 and 3 - it times them", ["T2 T3", "T1"]),
        ("- US3 (Phase 5): can start after Phase 4. Independent of US1", ["T1 T2", "T3"]),
        ("US2 needs T1; US3 requires US2", ["T1", "T2", "T3"]),
        ("Order: US3 -> US2 -> US1", ["T3", "T2", "T1"]),
        ("US1 depends on US2. US2 depends on US1", ["T1 T3", "T2"]),
        ("- US2: Depends on the base - can run in parallel with US1", ["T1 T2 T3"]),
        ("- US2: No dependency on US1, and does not need US3", ["T1 T2 T3"]),
    ],
)
def test_stories_go_in_the_order_that_the_text_states(graph, sentence, order):
    stories = "".join(f"## Phase {n + 2}: User Story {n}\n- [ ] T{n} Do it\n" for n in (1, 2, 3))
    load_text(graph, "tasks.md", f"{stories}## Dependencies\n{sentence}\n")
    assert waves(graph) == order


KIRO = """# Plan

Use tabs.

- [x] 1. Lay the table
  - with a cloth
- [ ]* 1.1 Test the table
- [ ] 2. Cook
  - for four
  - [x] 2.1 Wash
  - [ ] 2.2 (P) Boil the
    potatoes
    - _Requirements: 1.1_
  - [ ] 2.3 (P) Fry, which depends on 1 pan
- [ ] 3. Checkpoint
- [ ] 4. Serve
  - _Depends: 1.1_
"""


def test_kiro(graph, workspace):
    report = load_text(graph, "tasks.md", KIRO)
    assert outline(graph) == {
        "1": "done",
        "1.1": "ready 1",
        "2": "blocked 2.1 2.2 2.3",
        "2.1": "done 1.1",
        "2.2": "blocked 1.1 2.1",
        "2.3": "blocked 1.1 2.1",
        "3": "blocked 2.2 2.3",
        "4": "blocked 1.1 3",
    }
    boil = shown(graph, "2.2")
    assert boil.subject == "Boil the potatoes"
    assert boil.description == (
        "- _Requirements: 1.1_\n\nPart of: Cook\n- for four\n\nPart of Plan\nUse tabs."
    )
    assert report.notes == ["Optional, but run unless you `outlive skip` them: 1.1"]
    assert waves(graph) == ["1.1", "2.2 2.3", "3", "4"]


def test_a_task_with_only_optional_subtasks_is_work_itself(graph):
    load_text(graph, "tasks.md", "- [ ] 1. Build\n  - [ ]* 1.1 Test\n")
    assert waves(graph) == ["1", "1.1"]


def test_kiro_waves_replace_the_order_of_the_file(graph):
    graph_text = '{"waves": [{"tasks": ["2.3", "1.1"]}, {"tasks": ["2.2"]}]}'
    load_text(graph, "tasks.md", f"{KIRO}\n## Graph\n```json\n{graph_text}\n```\n")
    assert waves(graph) == ["1.1 2.3", "2.2", "3", "4"]


def test_openspec(graph, workspace):
    text = (
        "## 1. Code\n- [x] 1.1 Add\n- [ ] 1.10 Use\n## 2. Docs\n- [ ] 2.1 Tell\n## Notes\nBe kind."
    )
    load_text(graph, "tasks.md", text)
    assert outline(graph) == {"1.1": "done", "1.10": "ready 1.1", "2.1": "blocked 1.10"}
    assert shown(graph, "2.1").description == "Part of 2. Docs"
    assert read_plan(str(workspace / "tasks.md"), str(workspace)).context == "## Notes\nBe kind."


def test_a_plain_task_keeps_its_key_when_the_list_around_it_changes(graph):
    long = "Write to everyone who has asked about "
    load_text(graph, "TODO.md", f"- [ ] Buy milk\n- [ ] {long}tea\n")
    do(graph, "buy-milk")
    text = f"- [ ] {long}milk\n- [ ] 1.5 pints\n- [ ] {long}tea\n- [ ] Buy milk\n"
    report = load_text(graph, "TODO.md", text)
    assert (report.added, report.held, shown(graph, "buy-milk").phase) == (2, {}, "done")
    assert shown(graph, "1-5-pints").subject == "1.5 pints"


@pytest.mark.parametrize(
    "text",
    [
        "* [X] a\n+ [ ] b",
        "Then:\n2. [x] a\n3) [] b",
        "[x] a\n[ ] b",
        "-[x] a\n-[ ]b",
        "<details>\n- [x] a\n- [ ] b\n</details>",
        "      - [x] a\n      - [ ] b",
        "> - [x] a\n> - [ ] b",
        "- [✅] a\r- [\u00a0] b",
        "- [x] a\n- [ ] b\n- [x](link) c\n- [P] means side by side",
    ],
)
def test_boxes_are_read_however_people_type_them(graph, text):
    load_text(graph, "list.txt" if "\n" in text else "list.md", text)
    assert outline(graph) == {"a": "done", "b": "ready a"}


def test_a_box_that_is_not_read_is_named(graph):
    report = load_text(graph, "list.md", "- [-] a\n- [ ]\n\n| [ ] | b |\n\n```\n- [ ] c")
    assert report.held == {"p/a": "its box holds '-'"}
    assert report.notes[0].startswith("Made no task of lines 2, 4, 7: ")
