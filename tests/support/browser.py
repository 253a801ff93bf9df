"""A real Chromium, which talks to nothing but the page that it is given."""

import shutil
from contextlib import closing, contextmanager

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


def find_chromium():
    """The headless shell is the same engine without the browser's own windows, which cost more."""
    names = ("chromium-headless-shell", "chromium", "chromium-browser")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        closing(
            playwright.chromium.launch(executable_path=find_chromium(), args=_FLAGS)
        ) as browser,
    ):
        yield browser
