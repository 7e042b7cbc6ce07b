import pytest

from tests.support.browser import Watch, chromium
from tests.support.console import signed_in


@pytest.fixture(scope="session")
def admin(shared_server):
    """Signed in to the shared SQLite server, for what does not depend on the database."""
    return signed_in(shared_server())


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def site(shared_server):
    """The server that the browser visits."""
    return shared_server(webhook_hosts="127.0.0.1")


@pytest.fixture
def tab(browser, site):
    with browser.new_context(base_url=site.url) as context:
        yield context.new_page()


@pytest.fixture
def watch(tab, site):
    """Any error in the browser's console, or request that leaves the service, fails the test."""
    watching = Watch(tab, site.url)
    yield watching
    assert watching.faults == []
