"""A service under a sub-path, behind nginx. A module may override `root` to try other sub-paths."""

import pytest

from tests.support.nginx import PASSES, STRIPS, nginx


@pytest.fixture
def root():
    return "/coverset"


@pytest.fixture
def server(shared_server, root):
    return shared_server(root_path=root, webhook_hosts="127.0.0.1")


@pytest.fixture(params=[PASSES, STRIPS], ids=["passed on", "stripped"])
def proxy(request, server, root):
    with nginx(server, root, request.param) as running:
        yield running
