"""A .json file holds a list of rows, or JSON Lines."""

import json

import pytest

from app.errors import Limit
from app.inputs.files.formats import File
from app.inputs.files.options import FileOptions
from app.inputs.files.table import FileLimits
from app.inputs.sizes import STEP_BYTES
from tests.support.data import nine_pets, nine_residuals
from tests.support.files import assert_as_json, frame, json_lines, predict_raw, refused_at, upload
from tests.support.replies import ok, problem

ROWS = nine_pets()["examples"]


def opened(kind, content):
    limit = Limit(1 << 30, "things")
    return File(kind, memoryview(content)).open(FileLimits(limit, limit, limit), FileOptions().hints(()))


def test_ways_to_save_rows(api):
    for content in (frame(ROWS).to_json(orient="records").encode("utf-16"), json_lines(ROWS)):
        assert_as_json(api, nine_pets(), "a.json", content)
    assert ok(predict_raw(api.deploy(nine_pets()), "a.json", b'{"probabilities": [1, 0, 0]}'))["predictions"]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "values"])
def test_other_orients_are_told_how_to_save(api, orient, indent):
    content = frame(ROWS).to_json(orient=orient, indent=indent)
    (error,) = problem(upload(api, nine_pets(), "a.json", content), 422)["errors"]
    assert 'orient="records"' in error["message"]


def test_an_error_has_the_line_on_which_its_row_starts(api):
    good = {"prediction": 1, "label": 2}
    for row, column in ({"prediction": "high", "label": 2}, "prediction"), (7, None):
        refused_at(upload(api, nine_residuals(), "a.json", json.dumps([good, row], indent=2)), 6, column)


@pytest.mark.parametrize("text", ["[]", "[ROW,]", "[ROW ROW]", "[ROW][ROW]", "[ROW}", '[ROW]"', "[ROW", " "])
def test_a_list_that_is_not_whole(api, text):
    problem(
        upload(api, nine_residuals(), "a.json", text.replace("ROW", '{"prediction": 1, "label": 2}')),
        400,
        422,
    )


@pytest.mark.parametrize("before", range(8, 18))
def test_the_end_of_a_step_cuts_no_escape(before):
    texts = ["x" * (STEP_BYTES - before) + '\\"},{\\', "]"]
    _, blocks = opened("json", json.dumps([{"a": text} for text in texts]).encode()).read([0], [])
    assert [text for block in blocks for text in block[0].to_pylist()] == texts


@pytest.mark.parametrize("kind", ["json", "jsonl"])
def test_only_columns_without_strings_are_untyped(kind):
    table = opened(kind, json_lines([{"a": 1.0, "b": 1, "c": ["1.0"]}, {"a": True, "b": "1.0"}]))
    list(table.read([0, 1, 2], [])[1])
    assert [table.is_untyped(i) for i in range(3)] == [True, False, False]
