"""A few whole nights, with two plans and a remote among them. `make soak-nights` plays more."""

import pytest

from nights.night import play


@pytest.mark.parametrize(
    ("store", "seed"), [("files", 85), ("sqlite", 73), ("postgres", 1)], indirect=["store"]
)
def test_done_means_done_whatever_a_person_does(tmp_path, store, seed):
    play(tmp_path, store, seed, steps=15)
