"""A batch with a culprit lands exactly once, wherever its supervisors are killed."""

import pytest

from support import wait_until
from support.landing import DIE, every_store, watched, wrap_git
from support.runs import finish, outcomes

GOOD = "until_there go; echo $task >>$task"
BUGGY = "until_there go; echo >bug"


def require_landed_once(night, keys, branch="outlive/plan"):
    assert sorted(night.landed(branch)) == list(keys)
    assert night.files(branch) == {"README", *keys}
    assert [night.read(key, branch) for key in keys] == list(keys)
    assert sorted(key for key in night.starts() if key in keys) == list(keys), "nobody paid twice"


@every_store
def test_a_crash_in_the_middle_of_the_search_charges_nobody(night, live):
    night.plan(**{key: {"script": BUGGY if key == "x" else GOOD} for key in "abcx"})
    third = '[ $(wc -l <"$STAGE/checks") = 3 ] && mkdir "$STAGE/hit" && sleep 60'
    flags = "--max-restarts", 0, *watched(f"{third}; [ ! -e bug ]")
    run = night.start(*flags)
    with night.one_batch(live, 4):
        pass
    wait_until((night.stage / "hit").exists)
    run.kill()
    run.wait()

    night.run(*flags, status=1)

    require_landed_once(night, "abc")
    assert outcomes(live, "x") == ["crashed", "failed"]
    night.require_only_passing_tips()


def die_at_each_new_step(night, repository):
    """A step is a git call that changes something, before or after it, on so many landed commits.
    The first supervisor to come to each is killed."""
    steps = {
        "commit-tree": '*" commit-tree "*',
        "check": '*" checkout "*',
        "move": '*" update-ref -m "* | *" --atomic "*',
        "offer": '*" push "*',
        "clean": '*" update-ref -d "*',
    }
    landed = f"$({night.real_git} -C {repository} rev-list --count outlive/plan 2>/dev/null)"
    cases = " ".join(f"{pattern}) step={name} ;;" for name, pattern in steps.items())
    kill = (
        f'[ -e "$STAGE/go" ] && mkdir "$STAGE/seen/WHEN-$step-{landed}" 2>/dev/null && {{ {DIE}; }}'
    )
    (night.stage / "seen").mkdir()
    wrap_git(
        night,
        before=f'step=; case "$*" in {cases} esac; [ "$step" = move ] && '
        + kill.replace("WHEN", "before"),
        after='[ "$step" ] && ' + kill.replace("WHEN", "after"),
    )


@pytest.mark.parametrize(
    ("store", "remote"), [("sqlite", False), ("postgres", True)], indirect=["store"]
)
def test_two_supervisors_killed_at_every_step_land_each_change_once(night, live, tmp_path, remote):
    truth = tmp_path / "remote" if remote else night.root
    if remote:
        night.git("clone", "-q", "--bare", ".", truth)
        night.git("remote", "add", "origin", truth)
        night.settings('[run]\nremote = "origin"')
    night.plan(**{key: {"script": BUGGY if key == "x" else GOOD} for key in "abx"})
    die_at_each_new_step(night, truth)
    flags = "--workers", 2, "--max-restarts", 99, *watched("[ ! -e bug ]")
    runs = [night.start(*flags) for _ in range(2)]
    with night.one_batch(live, 3):
        pass

    deaths = 0
    while runs:
        run = wait_until(lambda: next((each for each in runs if each.poll() is not None), None), 90)
        runs.remove(run)
        if run.returncode < 0:
            deaths += 1
            runs.append(night.start(*flags))
        else:
            finish(run, 1)

    assert deaths >= 5
    require_landed_once(night, "ab")
    assert night.git("rev-parse", "outlive/plan", cwd=truth) == night.git(
        "rev-parse", "outlive/plan"
    )
    assert [kind for kind in outcomes(live, "x") if kind not in ("crashed", "deferred")] == [
        "failed"
    ]
    night.require_only_passing_tips()
