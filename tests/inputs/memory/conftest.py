import resource

import pytest

from tests.inputs.memory.capped import Capped
from tests.support.server import Server
from tests.support.system import unavailable


@pytest.fixture(scope="package")
def capped():
    if not hasattr(resource, "prlimit"):
        unavailable("The memory cap needs Linux.")
    with Server(cold=True) as server:
        yield Capped(server)
        assert "Unexpected error" not in server.logs()
