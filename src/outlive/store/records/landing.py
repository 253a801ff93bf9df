"""What landing keeps, so that a successor can carry on."""

from msgspec import Struct

from outlive.store.records import Kind


class Finished(Struct, frozen=True):
    """A worker has said that it is done. This outlives the attempt, so nobody pays for it twice."""

    result: str | None
    definition: int  # of the task: an edit calls for new work
    place: str  # where the work is, and since which boot
    branch: str
    commit: str | None = None  # has landed, or was about to
    empty: bool = False  # it changed nothing, and `commit` is what was verified


FINISHED = Kind("delivery", Finished, of_task=True)
PLACES = Kind("places", dict[str, bool])  # by branch: its clones, and whether each uses a remote
BASE_CHECKS = Kind("base", str)  # by plan: the check that its base was last put to
