"""Runs the examples of README.md and docs/*.md. A new page is picked up by itself.

- A page gets a new service in the state that `make run` leaves: no key, and the demo loaded.
- Its `python` and `sh` blocks run in order in an empty directory. Variables last to the end of the page.
- A `json` block that follows an example, with no prose between, is what that example must print. It may
  leave fields out, and a string that ends in "…" gives only the start. Without one, an HTTP error fails.
- A block is not run when it calls `make`, or when the line above it is `<!-- not run: the reason -->`.
"""

import re

import pytest

from app.demo import tour
from tests.support.manual import BLOCK, Reader
from tests.support.system import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return [
        block
        for block in BLOCK.finditer(page.read_text())
        if block["language"] in ("python", "sh")
        and not block["marker"]
        and not re.search(r"^make ", block["code"], re.MULTILINE)
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, serve, new_database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    server = serve(new_database("sqlite"), admin_key=None)
    tour.run(server.url, None)
    reader = Reader(server)

    for block in examples(page):
        line = block.string.count("\n", 0, block.start()) + 1
        reader.check(block, f"the example at {page.name}:{line}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_files_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_to_headings_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
    broken = [(file, name) for file, name in links if name not in anchors(page.parent / (file or page.name))]
    assert broken == []
