import pytest


@pytest.fixture
def api(shared_server):
    """Files are read before any database is met, so one kind is enough."""
    return shared_server().api
