"""What an agent's change is flagged or held for."""

import json

import pytest

from outlive.landing.protection import MAKEFILES, files_run_by
from outlive.landing.rules import weakened
from support import wait_until
from support.coding import works
from support.landing import flags
from support.runs import finish, outcomes, shown

TESTS = "def test_one():\n    pass\n\n\ndef test_two():\n    pass\n"


def test_what_defines_the_checks_does_not_land_until_a_person_accepts_it(night, live):
    package = {"scripts": {"test": "real"}, "version": "1"}
    night.commit(
        **{
            "Makefile": "test:\n\tfalse\n",
            "ci/check.sh": "true\n",
            "package.json": json.dumps(package),
            "outlive.toml": "",
            "other.toml": '[[task]]\nkey = "x"\n',
            "tests/test_a.py": TESTS,
        }
    )
    for program in ("make", "npm", "pytest"):
        night.install(program, "#!/bin/sh\n")
    held = {
        "make": "echo 'test:' >Makefile",
        "shadow": "echo 'test:' >GNUmakefile",
        "script": "echo 'exit 0' >ci/check.sh",
        "scripts": "sed -i s/real/true/ package.json",
        "settings": "echo '[run]' >outlive.toml",
        "plan": "echo >other.toml",
    }
    free = {"version": "sed -i s/1/2/ package.json", "named": "echo '# more' >>tests/test_a.py"}
    night.plan(**held, **free)

    check = "make test && sh ci/check.sh && npm test && pytest tests/test_a.py"
    night.run("--verify", check, status=1)

    assert sorted(night.landed()) == sorted(free)
    assert sorted(night.starts()) == sorted([*held, *free]), "a plain agent is not asked"
    for key in held:
        assert (shown(live, key).hold_kind, list(flags(live, key))) == ("question", ["protected"])
    assert "Makefile, which is protected" in shown(live, "make").reason
    assert "`outlive land plan/make`" in shown(live, "make").reason
    night.cli("land", "plan/make")
    assert (night.read("Makefile"), list(flags(live, "make"))) == ("test:", ["protected"])


def test_the_setting_protect_takes_the_place_of_the_default(night, live):
    night.settings('[run]\nprotect = ["db/migrations", "**/*.snap"]')
    night.commit(check="true\n")
    night.plan(
        folder="mkdir -p db/migrations; echo >db/migrations/1.sql",
        glob="echo >top.snap",
        script="echo : >check",
        command={"command": "echo >own.snap"},
    )
    night.run("--verify", "sh check", status=1)
    assert sorted(night.landed()) == ["command", "script"]


def test_nothing_lands_that_leads_out_or_would_replace_what_the_user_ignores(night, live):
    night.commit(**{".gitignore": "data/\n.env\n"})
    (night.root / "data").mkdir()
    (night.root / "data/only-copy").touch()
    (night.root / ".env").touch()
    night.link("ln")
    night.plan(
        out='ln -s "$OUTLIVE_WORKSPACE/data" elsewhere',
        up="ln -s ../x up",
        folder="echo >data",
        file="echo >.env; git add -f .env",
        inside="ln -s README link",
    )

    night.run(status=1)

    assert night.landed() == ["inside"]
    for key in ("out", "up"):
        assert "a link that leads out" in shown(live, key).reason
    assert "what your checkout ignores: data/only-copy" in shown(live, "folder").reason
    assert "what your checkout ignores: .env" in shown(live, "file").reason


def test_weaker_tests_and_no_change_are_done_but_flagged(night, live):
    night.commit(**{f"tests/test_{n}.py": TESTS.replace("test_", f"test_{n}") for n in "abcde"})
    night.plan(
        deletes="rm tests/test_a.py",
        removes="sed -i '5,$d' tests/test_b.py",
        skips="sed -i '1i @pytest.mark.skip' tests/test_c.py",
        moves="mv tests/test_d.py tests/test_moved.py",
        adds="echo 'def test_three(): pass' >>tests/test_e.py",
        idle="echo I could not do it.",
    )

    text = night.text()

    assert sorted(night.landed()) == ["adds", "deletes", "moves", "removes", "skips"]
    for key in ("deletes", "removes", "skips"):
        assert key in flags(live, key)["tests_changed"]["detail"]
    assert flags(live, "moves") == flags(live, "adds") == {}
    assert flags(live, "idle")["no_change"]["detail"] == "it changed nothing"
    assert "tests_changed" in text
    assert "no_change" in text


def test_a_coding_agent_is_asked_once_to_undo_it_or_say_why(project, live):
    project.commit(**{"tests/test_a.py": TESTS, "outlive.toml": ""})

    def asked(work, answer):
        return f"if [ $n = 1 ]; then\n{works(work)}\nelse begin; {answer}; end; fi"

    project.plan(
        undoes=asked("echo >u; echo '#' >outlive.toml", ": >outlive.toml"),
        explains=asked("rm tests/test_a.py", "true"),
    )

    project.run()

    assert sorted(project.starts()) == ["explains"] * 2 + ["undoes"] * 2
    assert outcomes(live, "undoes") == outcomes(live, "explains") == ["completed"]
    assert "outlive.toml, which is protected" in project.noted("undoes.2.prompt")
    first, second = (project.noted(f"undoes.{n}.args").split()[-2:] for n in (1, 2))
    assert second == ["--resume", first[1]]
    assert flags(live, "undoes") == {}
    assert flags(live, "explains")["tests_changed"]["reason"] == "Bye."


def test_an_entry_that_an_agent_took_from_the_stash_is_put_back(night, live):
    (night.root / "README").write_text("a private draft\n")
    night.git("stash", "push", "-qm", "mine")
    before = night.git("stash", "list", "--format=%H %gs")
    night.plan(takes="git stash; git stash pop; echo >x", looks="git stash list; echo >y")

    night.run("--workers", 1, status=1)

    assert night.git("stash", "list", "--format=%H %gs") == before
    assert (night.landed(), night.read("README")) == (["looks"], "hello")
    assert "from your git stash" in shown(live, "takes").reason


def test_a_person_may_work_in_the_checkout_and_an_agent_that_did_is_flagged(night, live):
    (night.root / "README").write_text("a draft\n")
    night.git("stash", "-q")
    night.plan(a="until_there go; echo >a", astray='echo >"$OUTLIVE_WORKSPACE/feature"')
    run = night.start()
    wait_until(lambda: shown(live, "astray").phase == "done" if night.starts() else False)
    night.git("stash", "pop", "-q")
    night.commit(more="")
    night.go()
    finish(run)

    assert (night.landed(), flags(live, "a"), night.git("stash", "list")) == (["a"], {}, "")
    assert "checkout changed while it ran: feature" in flags(live, "astray")["no_change"]["detail"]


@pytest.mark.parametrize(
    ("check", "files"),
    [
        ("./ci/run --fast", [("ci/run",)]),
        ("CI=1 timeout 10m bash -eo pipefail ci/run", [("ci/run",)]),
        ("bash -c 'cd web && npm run lint'", [("web/package.json",)]),
        ("make -C lib -f rules.mk test", [("lib/rules.mk",)]),
        ("# ./old\nuv run make lint | tee log", [MAKEFILES]),
        ("pytest tests/test_a.py; echo ./run", []),
        ("echo 'never closed", []),
    ],
)
def test_the_files_that_a_check_runs(check, files):
    assert list(files_run_by(check)) == files


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("a.test.ts", "it('adds', () => {", "it.skip('adds', () => {", ([], ["a.test.ts"])),
        ("a.test.ts", "test('adds', () => {", "", (["adds"], [])),
        ("a_test.go", "func TestAdd(t *testing.T) {", "", (["TestAdd"], [])),
        ("src/lib.rs", "", "#[ignore]", ([], ["src/lib.rs"])),
        ("tests/a.py", "def test_a():", "def test_a(tmp_path):", ([], [])),
        ("tests/a.py", "", "@pytest.mark.skip\n+def test_new():", ([], [])),
        ("src/a.py", "def test_connection():", "", ([], [])),
    ],
)
def test_what_counts_as_removing_or_skipping_a_test(path, old, new, expected):
    assert weakened(f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-{old}\n+{new}") == expected
