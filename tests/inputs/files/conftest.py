import pytest


@pytest.fixture
def api(in_process):
    """Files are read before any database is met, so one kind is enough."""
    return in_process().api
