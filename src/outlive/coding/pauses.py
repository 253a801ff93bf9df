"""Profiles that have met a rate limit. A pause is in the ledger, so every run keeps to it."""

from outlive.model.rules import MAX_DEFERRAL_TOTAL, MAX_DEFERRAL_WAIT
from outlive.store.records.coding import PAUSES, Pause
from outlive.store.session import Tx


def pause(tx: Tx, profile: str, reason: str, lifts: float | None) -> float:
    """Until the limit lifts, or else for twice as long as the last time. Returns the end."""
    PAUSES.lock(tx, profile)
    now = tx.now()
    last = PAUSES.get(tx, profile) or Pause(0, "", 0)
    until, strikes = last.until, last.strikes
    if until <= now:  # several attempts meeting one limit are one strike
        until, strikes = now + min(2.0 ** min(strikes, 20), MAX_DEFERRAL_WAIT), strikes + 1
    if lifts is not None and lifts > now:
        until = max(now + 1, min(lifts, now + MAX_DEFERRAL_TOTAL))
    PAUSES.put(tx, profile, Pause(until, reason, strikes))
    return until


def forget(tx: Tx, profile: str) -> None:
    """The profile has worked again, so its next pause is a short one."""
    PAUSES.lock(tx, profile)
    last = PAUSES.get(tx, profile)
    if last and last.until <= tx.now():
        PAUSES.drop(tx, profile)


def in_force(tx: Tx) -> dict[str, Pause]:
    now = tx.now()
    return {name: p for name, p in PAUSES.all(tx).items() if p.until > now}
