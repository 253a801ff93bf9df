"""Reading and writing strategies, and which one is active, inside a caller's transaction."""

from binascii import crc32
from collections.abc import Callable

from msgspec import convert

from outlive.model.errors import InvalidArguments
from outlive.model.values import check_name, check_text, quoted, suggest, to_json
from outlive.recovery import SpawnPolicy
from outlive.store.ledger import encode
from outlive.store.records.evolution import POINTERS, RETIRED, STRATEGIES, Pointers, Strategy
from outlive.store.session import Tx

ROOT = "bootstrap-root"
SPAWN = "spawn."
TEXT_PARAMS = ("agent", "model", "instructions")
_SPAWN_PARAMS = [SPAWN + name for name in SpawnPolicy.__struct_fields__]
_NO_SPAWN_PARAMS = SpawnPolicy()


def lock(tx: Tx) -> None:
    """One lock guards all of evolution's records."""
    POINTERS.lock(tx, "all")


def pointers(tx: Tx) -> Pointers:
    return convert(POINTERS.all(tx), Pointers)


def pointers_later(tx: Tx) -> Callable[[], Pointers]:
    stored = POINTERS.all_later(tx)
    return lambda: convert(stored(), Pointers)


def active(tx: Tx) -> Strategy | None:
    name = pointers(tx).active
    return STRATEGIES.get(tx, name) if name else None


def bootstrap(tx: Tx) -> None:
    lock(tx)
    if not STRATEGIES.all(tx):
        activate(tx, put(tx, Strategy(ROOT)))


def require(tx: Tx, strategy_id: str) -> Strategy:
    if tx.mode != "read":
        lock(tx)
    strategy = STRATEGIES.get(tx, check_name(strategy_id, "the strategy"))
    if strategy is None:
        hint = suggest(strategy_id, STRATEGIES.all(tx))
        raise InvalidArguments(f"there is no strategy {quoted(strategy_id)}{hint}; add it first")
    return strategy


def put(tx: Tx, strategy: Strategy) -> Strategy:
    if not isinstance(strategy.score, int | float) or not 0 <= strategy.score <= 1:
        raise InvalidArguments(f"a score is from 0 to 1, not {quoted(strategy.score)}")
    STRATEGIES.put(tx, strategy.id, strategy)
    return strategy


def activate(tx: Tx, strategy: Strategy) -> None:
    """Also call this when the active strategy's params change, so that runs read them again."""
    was = pointers(tx).active
    if was and was != strategy.id:
        until = str(tx.ledger.last_event())
        RETIRED.put(tx, until, RETIRED.get(tx, until) or was)
    POINTERS.put(tx, "active", strategy.id)
    POINTERS.put(tx, "revision", crc32(encode(strategy.params).encode()))


def check_params(params: object) -> None:
    """A bad param is refused now, and not when it stops every attempt."""
    if not isinstance(params, dict):
        raise InvalidArguments(f"params must be a dict, not {quoted(params)}")
    to_json(params, "params")
    for name in TEXT_PARAMS:
        if name in params:
            check_text(params[name], f"the param {name}")
    spawn_policy(Strategy("", params))


def spawn_policy(strategy: Strategy | None) -> SpawnPolicy:
    if strategy is None:
        return _NO_SPAWN_PARAMS
    given = {name: value for name, value in strategy.params.items() if name.startswith(SPAWN)}
    for name in given.keys() - set(_SPAWN_PARAMS):
        raise InvalidArguments(f"there is no param {quoted(name)}{suggest(name, _SPAWN_PARAMS)}")
    return SpawnPolicy(**{name.removeprefix(SPAWN): value for name, value in given.items()})
