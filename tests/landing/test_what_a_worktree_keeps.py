"""Where worktrees are, what happens when one is lost, and what is left when a task is done."""

import os
import tarfile
from pathlib import Path

import pytest

from support.landing import Night
from support.runs import outcomes, shown

HALVES = (
    "if grep -q '\"checkpoint\":null' $OUTLIVE_CONTEXT; then echo >one; outlive checkpoint 1; "
    "[ $n != 1 ] || { LOSE; kill -9 $$; }; fi; echo >two"
)


@pytest.mark.parametrize("loss", ['rm -rf "$PWD"', 'rm -rf "$PWD"; mkdir "$PWD"; echo >"$PWD/x"'])
def test_a_task_whose_worktree_is_lost_starts_afresh_and_its_history_says_why(night, live, loss):
    night.plan(a=HALVES.replace("LOSE", loss))
    night.run()
    assert night.files() == {"README", "one", "two"}
    assert "its worktree was lost" in str([event.data for event in live.events()])


def test_git_clean_loses_no_unfinished_work(night, tmp_path):
    night.settings(f'[run]\nworktrees_dir = "{tmp_path}/elsewhere"')
    night.plan(a=HALVES.replace("LOSE", 'pwd >"$STAGE/where"'))
    night.run("--max-restarts", 0, status=1)
    night.git("clean", "-xfdq")  # the settings too
    night.cli("retry", "a")

    night.cli("run")

    assert night.noted("where").startswith(f"{tmp_path}/elsewhere/")
    assert night.files() == {"README", "one", "two"}
    assert "checkpoint" in night.noted("a.2.prompt")


def test_caches_and_read_only_folders_keep_nothing_and_a_large_file_is_saved(night):
    night.commit(**{".gitignore": "*.bin\n.cache\n"})
    caches = "mkdir -p __pycache__ .cache/go; echo >__pycache__/a.pyc; echo >.cache/go/f"
    caches += "; chmod a-w .cache/go .cache"
    night.plan(agent=f"{caches}; printf %2000000s >model.bin; echo >a", command={"command": caches})

    night.run()

    assert (night.files(), night.worktrees()) == ({"README", ".gitignore", "a"}, [])
    (saved,) = night.root.glob(".agent_tutorial/ignored/*/*")
    assert (saved.name, saved.stat().st_size) == ("model.bin", 2_000_000)


def test_a_file_that_git_would_renormalise_is_not_part_of_the_task(night):
    night.commit(**{"old.txt": "one\r\n"})
    night.commit(**{".gitattributes": "*.txt text\n"})
    night.link("touch")
    night.plan(a="touch old.txt; echo >a")
    night.run()
    assert night.git("diff", "--name-only", "main", "outlive/plan") == "a"
    assert night.worktrees() == []


def test_hooks_that_are_defined_in_the_configuration_are_turned_off(night):
    """Git runs these only since 2.54, so the test also asks what git was told."""
    night.git("config", "hook.Lint.all.command", 'echo ran >"$STAGE/hook"')
    night.git("config", "hook.Lint.all.event", "post-commit")
    night.git("config", "filter.spy.clean", 'git config hook.Lint.all.enabled >>"$STAGE/told"; cat')
    night.plan(a="echo 'a filter=spy' >.gitattributes; echo >a")
    night.run()
    assert (night.noted("hook"), set(night.noted("told").split())) == ("", {"false"})


@pytest.mark.parametrize("has_key", [True, False])
def test_a_filter_finds_its_key_or_else_the_run_stops_once(night, live, has_key):
    night.commit(**{".gitattributes": "README filter=crypt\n"})
    night.git(
        "config", "filter.crypt.smudge", '[ -f "$(git rev-parse --git-dir)/crypt/key" ] && cat'
    )
    night.git("config", "filter.crypt.clean", "cat")
    night.git("config", "filter.crypt.required", "true")
    if has_key:
        (night.root / ".git/crypt").mkdir()
        (night.root / ".git/crypt/key").touch()
    night.plan(a="echo >a", b="echo >b", c="echo >c")

    answer = night.run("--workers", 1, status=int(not has_key))

    assert len(night.landed()) == 3 * has_key
    assert has_key or "no worktree can be made" in answer["reason"]
    assert not any(shown(live, key).reason for key in "abc")


def test_in_a_large_repository_a_task_gets_the_last_ones_files_and_none_of_its_mess(night):
    names = [f"{'x' * 200}/{'y' * 200}{n}" for n in range(900)]  # long names make a large index
    night.commit(**dict.fromkeys(names, "same\n"), **{".gitignore": "*.tmp\n"})
    note = f'ls -i {names[0]} >>"$STAGE/inodes"; ls -A >"$STAGE/$task.saw"'
    hide = "git update-index --assume-unchanged README; echo HELLO >README"
    night.plan(
        a=f"{note}; echo >a; mkdir empty .cache; echo >.cache/x.tmp; {hide}",
        b={"script": f"{note}; cat README >b", "blocked_by": ["a"]},
    )

    night.run()

    first, second = night.noted("inodes").splitlines()
    assert first == second
    assert set(night.noted("b.saw").split()) == {"a", *night.noted("a.saw").split()}
    assert (night.read("b"), night.read("README")) == ("hello", "hello")
    assert list(night.stage.glob(".local/state/outlive/*/*")) == []


def test_a_night_that_format_1_left_in_mid_run_goes_on_in_its_old_worktrees(cli, live, tmp_path):
    """Version 0.1.0 was killed with `landed` done, `half` at a checkpoint, `conflicted` resolving
    a conflict, and the check of `checking` running, which had written `junk`."""
    with tarfile.open(Path(__file__).parent / "fixtures/format-1-night.tar.gz") as archive:
        archive.extractall(cli.folder, filter="tar")
    night, old = Night(cli, tmp_path / "stage"), cli.folder / ".agent_tutorial/worktrees"
    scripts = {
        "half": "grep -q '\"checkpoint\":1' $OUTLIVE_CONTEXT && echo two >part2",
        "conflicted": "grep -q '^<<<' README && echo both >README",
        "checking": "[ -e checking ]",
        "last": "cat README part1 part2 checking >last",
    }
    for key, script in scripts.items():
        (night.stage / f"{key}.sh").write_text(f'pwd >"$STAGE/{key}.where"; {script}')

    night.run("--setup", "echo made >by-setup", "--verify", "[ -e by-setup ]")

    assert sorted(night.landed()) == sorted(["landed", *scripts])
    assert night.files() == {"README", "part1", "part2", "checking", "last"}
    assert night.read("last").split() == ["both", "one", "two", "checking"]
    assert [key for key in scripts if night.noted(f"{key}.where").startswith(str(old))] == [
        *scripts
    ][:3]
    assert (os.listdir(old), outcomes(live, "landed")) == ([], ["completed"])
