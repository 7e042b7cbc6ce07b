"""The rest of the service knows a procedure only through its interface."""

import ast
from dataclasses import fields
from pathlib import Path

import pytest

import app
from app.conformal.procedures.rule import Rule

APP = Path(app.__file__).parent
FLAGS = {field.name for field in fields(Rule)} - {"alpha", "confidence"} | {"options"}
BUILDS_THE_PROCEDURE = APP / "calibrating/calibrations/recipe.py"


def questions(source):
    """The lines that read an option of a rule, recipe or request, or that import a kind of procedure."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            of_a_rule = ast.unparse(node.value).endswith(("rule", "recipe"))
            # Unrelated objects have `options` and `confidence` too.
            if node.attr in FLAGS - {"options"} or (of_a_rule and node.attr in ("options", "confidence")):
                yield node.lineno
        elif isinstance(node, ast.ImportFrom) and "procedures.kinds" in ast.unparse(node).replace(
            " import ", "."
        ):
            yield node.lineno


def test_nothing_outside_conformal_asks_which_procedure_it_has():
    outside = set(APP.rglob("*.py")) - set((APP / "conformal").rglob("*.py")) - {BUILDS_THE_PROCEDURE}
    assert len(outside) > 100
    assert [f"{path}:{line}" for path in outside for line in questions(path.read_text())] == []


@pytest.mark.parametrize(
    "source",
    [
        "layout.procedure.rule.weighted",
        "new.per_unit",
        "recipe.confidence",
        "from app.conformal.procedures import kinds",
    ],
)
def test_such_a_question_is_noticed(source):
    assert list(questions(source)) == [1]
