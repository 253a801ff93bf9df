import pytest

import outlive
from support.functions import AT_ONCE


@pytest.fixture
def app(workspace, store):
    app = outlive.App(workspace, store, policy=AT_ONCE)
    yield app
    app.close()
