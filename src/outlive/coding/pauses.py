"""Models that have met a rate limit. A pause is in the ledger, so every run keeps to it.

A limit may be for one model or for the whole account, and few programs say which. So a pause is
for one model of one profile, and another model costs one refused request to find out.
"""

from outlive.model.rules import MAX_DEFERRAL_TOTAL, MAX_DEFERRAL_WAIT
from outlive.store.records.coding import PAUSES, Pause
from outlive.store.session import Tx


def key(profile: str, model: str | None) -> str:
    return f"{profile} ({model})" if model else profile


def pause(tx: Tx, profile: str, model: str | None, reason: str, lifts: float | None) -> float:
    """Until the limit lifts, or else for twice as long as the last time. Returns the end."""
    name = key(profile, model)
    PAUSES.lock(tx, name)
    now = tx.now()
    last = PAUSES.get(tx, name) or Pause(0, "", 0)
    until, strikes = last.until, last.strikes
    if until <= now:  # several attempts meeting one limit are one strike
        until, strikes = now + min(2.0 ** min(strikes, 20), MAX_DEFERRAL_WAIT), strikes + 1
    if lifts is not None and lifts > now:
        until = max(now + 1, min(lifts, now + MAX_DEFERRAL_TOTAL))
    PAUSES.put(tx, name, Pause(until, reason, strikes, profile, model))
    return until


def forget(tx: Tx, name: str) -> None:
    """The model has worked again, so its next pause is a short one."""
    PAUSES.lock(tx, name)
    last = PAUSES.get(tx, name)
    if last and last.until <= tx.now():
        PAUSES.drop(tx, name)


def in_force(tx: Tx) -> dict[str, Pause]:
    """By their keys."""
    now = tx.now()
    return {name: p for name, p in PAUSES.all(tx).items() if p.until > now}
