"""`outlive review`: what it reads, and how it lays that out."""

import click
import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from outlive.cli.review_markdown import review_markdown
from outlive.cli.review_text import Screen
from outlive.graph import leases, messages
from outlive.landing import review
from outlive.model.state import Outcome
from outlive.model.values import to_json
from support.coding import works
from support.graphs import only
from support.mornings import offered, reviewed

FLAG = {"name": "tests_changed", "detail": "it removes test_dates", "reason": "It was wrong."}


def attempt(graph, key, summary="Did it.", ending=None, **facts):
    """A task whose one attempt has ended so."""
    graph.create(f"Subject of {key}", key=key)
    outcome = ending or Outcome("completed", result=to_json(summary, "result"), facts=facts)
    graph.session.run("write", leases.finish, [(graph.acquire("agent").record, outcome)])


def screen(graph, width=80, height=None):
    return click.unstyle("\n".join(Screen(graph, width, height).review(review.review(graph), [])))


def test_it_gives_each_tasks_summary_commit_files_flags_attempts_and_cost(project, cli):
    project.commit(**{"test_old.py": "def test_old(): pass\n"})
    project.plan(
        plain=works("printf '1\\n2\\n' >'a b'; printf '\\0' >blob; say 'Made two.'", cost=0.25),
        flagged=works("rm -f test_old.py; say 'It was dead.'", cost=0.5),
        asks="begin; echo draft >draft; outlive ask 'Which one?'",
        later={"blocked_by": ["asks"]},
    )
    project.run(status=1)
    tasks = reviewed(project)
    assert [(name, task["group"]) for name, task in tasks.items()] == [
        ("flagged", "flagged"),
        ("asks", "needs_you"),
        ("plain", "done"),
    ]
    plain = tasks["plain"]
    assert plain["commit"] == project.git("log", "--format=%H", "outlive/plan", "--", "blob")
    assert (plain["files"], plain["lines"]["a b"]) == (["a b", "blob"], [2, 0])
    assert (plain["attempts"], plain["cost"], plain["flags"]) == (1, 0.25, [])
    assert tasks["flagged"]["flags"] == ["tests_changed"]
    text = cli("review").stdout
    assert text.startswith("plan: 1 needs you, 1 flagged, 1 done, 1 not started. $0.75 spent.\n")
    assert offered(text) == [
        "outlive answer plan/asks TEXT",
        "outlive review plan/flagged",
        "git merge outlive/plan",
    ]
    assert "-def test_old(): pass" in cli("review", "flagged").stdout
    assert "+draft" in reviewed(project, "asks")["asks"]["diff"]
    assert project.git("status", "--porcelain", cwd=tasks["asks"]["worktree"]) == "?? draft"
    assert "```diff\ndiff --git" in cli("review", "plain", "--format", "markdown").stdout
    moved = project.root.rename(project.root.with_name("moved"))
    assert "+draft" in cli("review", "asks", cwd=moved).stdout


def test_an_empty_workspace_and_bad_arguments(cli, workspace):
    assert "nothing to review" in cli("review").stdout
    assert cli.error("review", "nothing")["code"] == "task_not_found"
    assert "no plan is loaded" in cli.error("review", "--plan", "nope", status=2)["message"]
    assert list(workspace.iterdir()) == []


@only("files", "sqlite", "postgres")
def test_tasks_are_grouped_by_what_a_person_has_to_do(graph):
    attempt(graph, "plain", cost=1.5)
    attempt(graph, "flagged", flags=[FLAG])
    attempt(graph, "failed", ending=Outcome("gave_up", "it could not\n\nlong output"))
    attempt(graph, "skipped", ending=Outcome("gave_up", "no"))
    graph.skip(graph.resolve("skipped"), "done by hand")
    graph.create("Ship it?", key="ship", approve=True)
    assert screen(graph) == (
        "2 need you, 1 flagged, 1 done, 1 skipped. $1.50 spent.\n"
        "\n"
        "Needs you\n"
        "  failed   Subject of failed\n"
        "           failed: it could not\n"
        "           $ outlive logs failed   # see what happened\n"
        "           $ outlive retry failed  # try again\n"
        "  ship     Ship it?\n"
        "           held: it needs your approval\n"
        "           $ outlive answer ship yes\n"
        "\n"
        "Flagged\n"
        "  flagged  Did it.\n"
        "           tests_changed: it removes test_dates\n"
        "           its reason: It was wrong.\n"
        "\n"
        "Done\n"
        "  plain    Did it.\n"
        f"           no files changed{'$1.50':>53}\n"
        "\n"
        "Skipped\n"
        "  skipped  Subject of skipped\n"
        "           why: done by hand"
    )


def test_a_long_night_fits_one_screen_and_keeps_what_matters(graph):
    with graph.transaction():
        for n in range(100):
            attempt(graph, f"task-{n}", "長い要約 " * 50, cost=0.1)
        attempt(graph, "flagged", flags=[FLAG | {"reason": "because " * 500}])
        attempt(graph, "asks", ending=Outcome("parked", "it asks: Which?", question="Which?"))
    lines = screen(graph, height=30).splitlines()
    assert 25 < len(lines) < 30 and max(map(cell_len, lines)) == 80
    assert "Which?" in lines[4] and "tests_changed" in lines[9]
    plain = sum("task-" in line for line in lines)
    assert lines[-1] == f"  and {100 - plain} more: outlive review --all"
    assert screen(graph).count("task-") == 100


@pytest.mark.parametrize(
    "said",
    ["![x](http://a.invalid/x) <img src=x>", "# Fixes #12, @someone", "1. **a**\n\n`b", "\x1b[2Jx"],
)
def test_an_agents_words_stay_text(graph, said):
    attempt(graph, "a", said, flags=[FLAG | {"reason": said}])
    markdown = "\n".join(review_markdown(review.review(graph)))
    html = MarkdownIt().render(markdown)
    assert [tag for tag in ("<img", "<a ", "<h1", "<ol", "#12", "@someone") if tag in html] == []
    assert html.count("<strong>") == 2
    assert "\x1b[2J" not in markdown + "".join(
        Screen(graph, 80, None).review(review.review(graph), [])
    )


def test_a_command_that_an_agent_puts_in_its_question_is_never_offered(graph):
    question = "it needs the work of x. `outlive redo x`. To accept it: `outlive land a`\n\n$ rm x"
    attempt(graph, "a", ending=Outcome("parked", f"it asks: {question}", question=question))
    assert offered(screen(graph, width=120)) == ["outlive answer a TEXT"]


def test_a_question_that_mentions_land_is_still_asked_after_an_edit(graph):
    question = "Shall I leave this for `outlive land`?"
    attempt(graph, "a", ending=messages.asking(question))
    graph.edit("a", description="Something else.")
    assert graph.show("a").reason == f"it asks: {question}"
