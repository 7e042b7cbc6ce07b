"""A CSV of many columns has a parser of its own, which must read what the other one reads."""

import pytest

from tests.support.data import regression
from tests.support.files import assert_as_json, refused_at, upload
from tests.support.replies import ok

EXAMPLES = [{"id": 'a "b",\nc', "prediction": 1.5, "label": 2}, {"id": "007", "prediction": 3, "label": 5.25}]
pytestmark = pytest.mark.parametrize("unused", [1, 40], ids=["narrow", "wide"])


def table(unused, *rows, delimiter=",", end="\n"):
    header = delimiter.join(["id", "prediction", "label", *(f"x{i}" for i in range(unused))])
    return end.join([header, *(row + delimiter * unused if row else "" for row in rows)]).encode()


def test_untidy_rows(api, unused):
    for content in [
        table(unused, '"a ""b"",\nc",1.5,2', "", " , ,", "007,3,5.25", "", end="\r\n") + b"\x1a",
        b"A title\n" + table(unused, '"a ""b"",\nc";1,5;2', "007;3;5,25", delimiter=";"),
    ]:
        assert_as_json(api, regression(EXAMPLES), "a.csv", content)


@pytest.mark.parametrize(
    ("row", "column"), [("b,x,2", "prediction"), ("b,1,2,3", "last"), ('"b,1,2', None), ("Total,1,2", None)]
)
def test_faults_keep_their_place(api, unused, row, column):
    response = upload(api, regression([]), "a.csv", table(unused, '"a\na",1,2', "", row))
    refused_at(response, 5, f"x{unused - 1}" if column == "last" else column)


def test_lines_within_cells_are_not_rows(api, unused):
    content = table(unused, '"' + "a\n" * 400 + '",1,2', *['"b' + "\nb" * 400 + '",1,2'] * 30)
    path = f"{(predictor := api.deploy(regression(EXAMPLES))).path}/predict?model_version={predictor.model}"
    assert len(ok(api.send("POST", path, content, {"Content-Type": "text/csv"}))["predictions"]) == 31
