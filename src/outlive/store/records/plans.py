"""What loading a file keeps."""

from msgspec import Struct

from outlive.store.records import Kind


class Said(Struct, frozen=True, array_like=True, gc=False):
    """What a file said of one task."""

    sums: tuple[int, ...]  # a checksum for each field that the file sets
    hold: str | None


LAST_LOADS = Kind("import", dict[str, Said])  # by plan, then by task id
