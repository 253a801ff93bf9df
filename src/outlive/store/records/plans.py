"""What loading a file keeps."""

from msgspec import Struct

from outlive.store.records import Kind


class Said(Struct, frozen=True, array_like=True, gc=False):
    """What a file said of a task."""

    sums: tuple[int, ...]  # a checksum for each field that the file sets
    hold: str | None
    waived: tuple[str, ...] = ()  # changed fields that `--keep-done` kept from a completed task


class Source(Struct, frozen=True, omit_defaults=True):
    """The file that a plan was last loaded from."""

    kind: str  # "plan", or the tool that wrote the file
    path: str | None = None  # from the workspace if it is inside, else whole. A pipe has none
    digest: str | None = None  # of its text. A folder has none
    context: str = ""


class SweepSize(Struct, frozen=True, omit_defaults=True):
    items: int
    uses: tuple[str, ...] = ()


# A sweep's items share one Said. A task is named by the id of its key's first generation.
LAST_LOADS = Kind("last-load", list[tuple[Said, list[str]]], of_plan=True)
# A digest of the last load's tasks, kept for as long as loading the same again would do nothing.
SETTLED_LOADS = Kind("settled-load", str, of_plan=True)
FORMAT_1_IMPORTS = Kind("import", dict[str, Said], of_plan=True)
SOURCES = Kind("source", Source, of_plan=True)
SWEEPS = Kind("sweeps", dict[str, SweepSize], of_plan=True)  # by whole key
