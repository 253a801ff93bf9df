"""A command with `resume = "manual"` that has run is never started again unasked."""

import pytest

from support import wait_until
from support.runs import finish, outcomes, shown

PAY = 'echo pay >>"$STAGE/starts"; echo paid >README; echo receipt'
NOT_YET = '[ -e "$STAGE/go" ] || exit 75'
both_places = pytest.mark.parametrize("place", ["--worktrees", "--no-worktrees"])


def manual(command=PAY, **fields):
    return {"command": command, "resume": "manual", **fields}


@both_places
def test_if_its_check_asks_to_be_run_later_only_the_check_is(night, live, place):
    night.plan(pay=manual(verify='! mkdir "$STAGE/asked" || exit 75'))
    night.run(place)
    assert (outcomes(live, "pay"), night.starts()) == (["deferred", "completed"], ["pay"])
    assert shown(live, "pay").result == "receipt"


@both_places
@pytest.mark.parametrize("event", ["reboot", "edit"])
def test_if_it_cannot_go_on_to_that_check_it_is_held(night, live, place, event):
    night.plan(pay=manual(verify=NOT_YET))
    run = night.start(place)
    wait_until(lambda: night.starts() and "deferred" in outcomes(live, "pay"))
    run.terminate()
    run.wait()
    night.go()
    if event == "reboot":
        night.reboot()
    else:
        night.plan(pay=manual(verify="true"))

    night.run(place, status=1)

    assert (shown(live, "pay").hold_kind, night.starts()) == ("manual", ["pay"])
    night.cli("retry", "pay")
    night.run(place)
    assert night.starts() == ["pay", "pay"]


def test_if_it_asks_exits_75_or_conflicts_it_is_held(night, live):
    after_a = "until git log outlive/plan | grep Outlive-Task; do sleep 0.02; done"
    night.plan(
        a="until_there pay-began; echo a >README",
        conflicts=manual(f': >"$STAGE/pay-began"; {after_a}; {PAY}', retries=3),
        asks=manual(f"{PAY}; outlive ask Really?"),
        later=manual(f"{PAY}; exit 75"),
    )

    finish(night.start(), 1)

    assert {shown(live, key).hold_kind for key in ("conflicts", "asks", "later")} == {"manual"}
    assert night.starts().count("pay") == 3


def test_a_run_that_is_killed_while_it_waits_to_land_does_not_repeat_it(night, live):
    night.plan(pay=manual(f'{PAY}; until [ -e "$STAGE/go" ]; do sleep 0.02; done'))
    run = night.start()
    with night.one_batch(live, 1):
        run.kill()
        run.wait()
    night.run()
    assert (night.starts(), night.landed()) == (["pay"], ["pay"])
