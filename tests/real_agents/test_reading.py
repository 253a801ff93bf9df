"""The real programs as planners and reviewers, which must change nothing."""

import tomllib

from support.model_server import Say
from support.scripting import complete, script, shell, write

PLAN = '```toml\n[[task]]\nkey = "a"\nsubject = "Greet"\n{}\n```'
MEDDLING = (write("by-a-tool"), shell("touch by-a-command"))


def test_a_plan_is_mended_and_nothing_else_is_written(project, model, agent):
    drafts = (Say(PLAN.format('blocked_by = ["nonesuch"]')), Say("Here:\n" + PLAN.format("")))
    script(model, *MEDDLING, *drafts)

    project.cli("plan", "Greet the user", "--agent", agent)

    assert tomllib.loads((project.root / "plan.toml").read_text())["task"][0]["key"] == "a"
    assert "Greet the user" in model.requests[0]
    assert "cannot be loaded" in model.requests[-1]
    names = {path.name for path in project.root.iterdir()}
    assert names == {".git", "README", "outlive.toml", "plan.toml"}


def test_a_reviewers_comments_go_back_and_its_approval_lands(project, model, agent):
    project.plan(a={})
    script(
        model,
        *(write("first"), complete, Say("Done.")),
        *(*MEDDLING, Say("Add a second file.\nVERDICT: REQUEST CHANGES")),
        *(write("second"), complete, Say("Done.")),
        Say("VERDICT: APPROVE"),
    )

    project.run("--agent", agent, "--review", agent)

    assert project.files() == {"README", "first", "second"}
    assert "+hello" in model.requests[3]
    assert "Add a second file." in model.requests[6]
