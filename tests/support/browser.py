"""Real Chromium: the one that CHROMIUM names, else one on PATH, else Playwright's own."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.console import COOKIE, signed_in
from tests.support.keys import new_key
from tests.support.system import unavailable

NAMES = ("chromium", "chromium-browser", "google-chrome")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
]
_REPORT_VIOLATIONS = """
addEventListener("securitypolicyviolation", (e) => console.error(`CSP: ${e.violatedDirective}`))
"""

expect.set_options(timeout=30_000)  # Only ends a hang.


def enter(tab, server, scope, path):
    """Opens a page, signed in with a new key of this scope, or with None as the operator."""
    key = scope and new_key(server.api, scope)
    tab.context.add_cookies([{"name": COOKIE, "value": signed_in(server, key).token, "url": server.url}])
    tab.goto(path)
    return key


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


@contextmanager
def chromium():
    """Playwright runs an event loop in this thread meanwhile, so `asyncio.run` cannot be used inside."""
    with sync_playwright() as playwright:
        path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
        if not path and not Path(playwright.chromium.executable_path).exists():
            unavailable(
                "The console was not tested in a browser: install Chromium, set CHROMIUM to its path, "
                "or run `playwright install chromium`."
            )
        with playwright.chromium.launch(executable_path=path, args=QUIET) as browser:
            yield browser


class Watch:
    """Collects in `faults` the errors of a tab, and its requests to anywhere but the service."""

    def __init__(self, tab, url):
        self.faults = []
        self._tab = tab
        tab.add_init_script(_REPORT_VIOLATIONS)
        tab.on("pageerror", lambda error: self.faults.append(str(error)))
        tab.on("console", lambda m: m.type in ("error", "warning") and self.faults.append(m.text))
        tab.on("request", lambda r: r.url.startswith(f"{url}/") or self.faults.append(f"asked {r.url}"))

    @contextmanager
    def refusal(self, status):
        """The block must meet this status. Chromium logs that as an error, which is then no fault."""
        with self._tab.expect_console_message(lambda m: f"status of {status}" in m.text) as logged:
            yield
        self.faults.remove(logged.value.text)
