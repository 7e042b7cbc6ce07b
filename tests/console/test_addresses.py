"""An address written out by hand would work at / and break under a sub-path. Templates use `link`."""

import re

import jinja2
import pytest
from jinja2 import nodes

from app.console.rendering import STATIC

TEMPLATES = sorted(STATIC.with_name("templates").iterdir())
# A slash that starts a quoted or bracketed text, an attribute's value or a word.
ADDRESS = re.compile(r"""["'`(=]/(?=[\w"'`$?#]|$)|\s/[a-z]""")
# `target` is `link` for a form that posts, and `here` is a variable that is passed to either.
TAKE_A_PATH = {"link", "target", "here"}


def hard_coded(node):
    named = node.node if isinstance(node, nodes.Call) else getattr(node, "target", None)
    if getattr(named, "name", getattr(named, "attr", None)) in TAKE_A_PATH:
        return []
    if isinstance(node, nodes.TemplateData):
        return [line for line in node.data.splitlines() if ADDRESS.search(line)]
    if isinstance(node, nodes.Const) and str(node.value).startswith("/"):
        return [node.value]
    return [found for child in node.iter_child_nodes() for found in hard_coded(child)]


@pytest.mark.parametrize("file", TEMPLATES, ids=lambda file: file.name)
def test_a_template_makes_every_address_with_link(file):
    assert hard_coded(jinja2.Environment().parse(file.read_text())) == []


@pytest.mark.parametrize("file", sorted(STATIC.iterdir()), ids=lambda file: file.name)
def test_a_script_or_style_sheet_holds_no_address(file):
    assert [line for line in file.read_text().splitlines() if ADDRESS.search(line)] == []


@pytest.mark.parametrize(
    "mistake",
    [
        '<a href="/">',
        '<a href="/{{ page }}">',
        "<a href=\"{{ '/lab' }}\">",
        '{{ tabs("Kind", [("Lab", "/lab", true)]) }}',
        "<code>POST /v1/keys</code>",
        "fetch(`/v1/lab/errors`)",
        "background: url(/static/logo.svg)",
    ],
)
def test_the_check_finds_each_kind_of_mistake(mistake):
    assert hard_coded(jinja2.Environment().parse(mistake))
