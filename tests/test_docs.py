"""Runs the examples of README.md and docs/*.md. A new page is picked up by itself.

- A page gets a new service in the state that `make run` leaves: no key, and the demo loaded.
- Its `python` and `sh` blocks run in order in an empty directory. Variables last to the end of the page.
- A `json` block that follows an example, with no prose between, is what that example must print. It may
  leave fields out, and a string that ends in "…" gives only the start. Without one, an HTTP error fails.
- A block is not run when it calls `make`, or when the line above it is `<!-- not run: the reason -->`.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from app.demo import tour
from tests.support.server import environment
from tests.support.system import ROOT, unavailable

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^(?P<marker><!-- not run: [^\n]+ -->\n)?```(?P<language>\w*)\n(?P<code>.*?)^```\n"
    r"(?:\n```json\n(?P<output>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)


def examples(page):
    return [
        block
        for block in BLOCK.finditer(page.read_text())
        if block["language"] in ("python", "sh")
        and not block["marker"]
        and not re.search(r"^make ", block["code"], re.MULTILINE)
    ]


class Reader:
    """Someone who types a page's examples into one Python session and one shell."""

    def __init__(self, server):
        self.address = f"localhost:{server.port}"
        self.names = {"__name__": "__main__"}
        self.variables = environment(database_url=server.database.url)
        self.variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(self, block, place):
        code = block["code"].replace("localhost:8000", self.address)
        if block["language"] == "python":
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, place, "exec"), self.names)
            return printed.getvalue()
        return self._shell(code, place, curl_flags="" if block["output"] else "--fail")

    def _shell(self, code, place, curl_flags):
        if "curl" in code and not shutil.which("curl"):
            unavailable("The shell examples were not run: curl is missing.")
        script = f'curl() {{ command curl {curl_flags} "$@"; }}\nset -a\n{code}\nenv -0 > .variables'
        result = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            env=self.variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == 0, f"{place}\n{result.stdout}{result.stderr}"
        self.variables = dict(
            entry.split("=", 1) for entry in Path(".variables").read_text().split("\0")[:-1]
        )
        return result.stdout


def abridged(actual, shown):
    """`actual`, cut down wherever `shown` leaves something out."""
    if isinstance(shown, dict) and isinstance(actual, dict):
        return {name: abridged(actual[name], part) for name, part in shown.items() if name in actual}
    if isinstance(shown, list) and isinstance(actual, list) and len(shown) == len(actual):
        return list(map(abridged, actual, shown))
    if isinstance(shown, str) and isinstance(actual, str) and shown.endswith("…"):
        return actual[: len(shown) - 1] + "…"
    return actual


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, serve, new_database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    server = serve(new_database("sqlite"), admin_key=None)
    tour.run(server.url, None)
    reader = Reader(server)

    for block in examples(page):
        line = block.string.count("\n", 0, block.start()) + 1
        place = f"the example at {page.name}:{line}"
        printed = reader.run(block, place)
        if block["output"]:
            shown = json.loads(block["output"])
            assert abridged(json.loads(printed), shown) == shown, f"{place} printed {printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_files_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
