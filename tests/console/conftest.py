import pytest

from tests.support.console import signed_in


@pytest.fixture(scope="session")
def admin(shared_server):
    """Signed in to the shared SQLite server, for what does not depend on the database."""
    return signed_in(shared_server())
