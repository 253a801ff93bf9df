import signal

import pytest

from support import wait_until
from support.landing import DIE, wrap_git
from support.runs import finish, outcomes, shown

RESOLVE = "sed -i '/^[<=>]\\{7\\}/d' list"
APPEND = f"if [ $n = 1 ]; then until_there go; echo $task >>list; else {RESOLVE}; fi"


@pytest.mark.parametrize(("store", "workers"), [("files", 14), ("postgres", 2)], indirect=["store"])
def test_fourteen_tasks_that_add_to_one_file_each_resolve_once_at_most(night, live, workers):
    keys = [f"t{n}" for n in range(14)]
    night.commit(list="start\n")
    night.plan(**{key: {"script": APPEND} for key in keys})  # with no retries
    run = night.start("--workers", workers, "--verify", "! grep '^<' list")
    wait_until(lambda: len(night.starts()) == workers)
    night.go()
    finish(run)

    assert sorted(night.read("list").split()) == sorted(["start", *keys])
    assert sum(len(outcomes(live, key)) for key in keys) <= 27
    assert {kind for key in keys for kind in outcomes(live, key)} == {"sent_back", "completed"}


def second(script, resolve="true"):
    """The script of a task that started before `a` landed, and ends after it."""
    return f"if [ $n = 1 ]; then until_landed a; {script}; else {resolve}; fi"


def first(script):
    return f"until_there b.1.prompt; {script}"


@pytest.mark.parametrize(("ending", "order"), [(RESOLVE, "abc"), ("exit 1", "ac")])
def test_a_task_that_is_resolving_keeps_others_off_all_its_files(night, live, ending, order):
    night.commit(list="start\n", other="1\n2\n3\n4\n5\n")
    night.plan(
        a=first("until_there c.1.prompt; echo a >>list"),
        b={"script": second("echo b >>list; sed -i s/1/b/ other", f"until_there go; {ending}")},
        c="until_there b.2.prompt; sed -i s/5/c/ other",
        d="until_there c-waits; echo >d",
    )
    run = night.start()
    wait_until(lambda: night.noted("b.2.prompt") and shown(live, "c").label == "landing")
    night.go("c-waits")
    wait_until(lambda: "d" in night.landed())
    assert night.landed() == ["a", "d"]

    night.go()
    finish(run, int(order == "ac"))

    assert [key for key in night.landed() if key != "d"] == list(order)


def test_a_task_that_conflicts_only_with_work_that_fails_is_not_sent_back(night, live):
    night.plan(
        a={"script": "until_there go; echo bug >README"}, b="until_there b-go; echo b >README"
    )
    run = night.start("--verify", "! grep bug README")
    with night.one_batch(live, 1, started=2):
        night.go("b-go")
        wait_until(lambda: shown(live, "b").label == "landing")
    finish(run, 1)
    assert (outcomes(live, "a"), outcomes(live, "b")) == (["failed"], ["completed"])


def test_lines_that_both_sides_add_to_a_changelog_are_all_kept_with_no_agent(night, live):
    night.commit(**{"CHANGELOG.md": "# Changes\n\n## 1.0\n\n- old\n", "NEWS": "old\r\n"})
    script = (
        'until_there go; sed -i "2a ## Next\\n\\n- $task\\n" CHANGELOG.md; '
        'printf "$task\\r\\n" >>NEWS; echo $task >HISTORY.txt'
    )
    night.plan(**dict.fromkeys("abc", script))
    run = night.start()
    wait_until(lambda: len(night.starts()) == 3)
    night.go()
    finish(run)

    order = night.landed()
    assert sorted(night.starts()) == sorted(order) == list("abc")
    entries = "".join(f"- {key}\n" for key in order)
    assert night.read("CHANGELOG.md") == f"# Changes\n\n## Next\n\n{entries}\n## 1.0\n\n- old"
    assert night.read("NEWS").split() == ["old", *order]
    assert night.read("HISTORY.txt").split() == order


def test_a_changelog_line_that_both_sides_rewrote_goes_to_the_agent(night, live):
    night.commit(NEWS="old\n")
    night.plan(a=first("echo a >NEWS"), b=second("echo b >NEWS", "echo both >NEWS"))
    night.run()
    assert (outcomes(live, "b"), night.read("NEWS")) == (["sent_back", "completed"], "both")


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("printf 'a\\0' >file", "printf 'b\\0' >file"),
        ("echo a >>file.lock", "echo b >>file.lock"),
        ("rm file", "echo b >>file"),
    ],
    ids=["binary", "not to be merged", "deleted"],
)
def test_a_conflict_with_no_markers_is_described_and_never_undoes_the_other_side(
    night, live, theirs, ours
):
    night.commit(**{"file": "0\n", "file.lock": "0\n", ".gitattributes": "*.lock -merge\n"})
    name = ours.split(">")[-1]
    night.plan(a=first(theirs), b=second(ours, f"[ $n = 2 ] || echo both >{name}"))

    night.run()

    assert f"Git could put no markers in {name}" in night.noted("b.2.prompt")
    assert "would undo what has landed" in night.noted("b.3.prompt")
    assert outcomes(live, "b") == ["sent_back", "failed", "completed"]
    assert night.read(name) == "both"


def test_deleting_what_another_task_changed_does_not_lose_that_change(night, live):
    night.plan(a=first("echo a >>README"), b=second("rm README; echo >b"))
    night.run()
    assert "Git could put no markers in README" in night.noted("b.2.prompt")
    assert night.read("README") == "hello\na"


def test_a_resolved_conflict_is_not_paid_for_again_and_the_first_summary_stays(night, live):
    night.commit(list="start\n")
    night.plan(
        a=first("echo a >>list"),
        b=second("echo b >>list; echo Added b.", f'{RESOLVE}; echo Resolved.; : >"$STAGE/done"'),
    )
    stop = DIE.replace("KILL", "TERM")
    wrap_git(night, before=f'! rm "$STAGE/done" 2>/dev/null || {{ {stop}; }}')
    assert night.start().wait() in (-signal.SIGTERM, 128 + signal.SIGTERM, 1)

    night.run()

    assert outcomes(live, "b") == ["sent_back", "stopped", "completed"]
    assert night.starts().count("b") == 2
    assert shown(live, "b").result == "Added b.\n\nResolved."
