"""A workbook as people save it gives the result of the clean table."""

import datetime
import pickle

import pytest

from tests.support.data import nine_residuals, regression
from tests.support.files import assert_as_json, refused_at, upload, with_part, workbook
from tests.support.replies import problem

HEADER = ["id", "prediction", "label", "group"]
ROWS = [[1.0, 0.5, 1, "a"], [2.0, 0.1, 2.25, "b\nc"], [3.0, 7, 6, "a"]]
BODY = regression([dict(zip(HEADER, [str(int(row[0])), *row[1:]], strict=True)) for row in ROWS])


def hide_a_sheet_before(book):
    book.create_sheet("Lists", 0).sheet_state = "hidden"
    book.create_sheet("Notes").append(["prediction", "label"])
    book.active = 1


SAVED = {
    "a title and blank rows": lambda: workbook([["Held out\nin May"], [], HEADER, ROWS[0], [], *ROWS[1:]]),
    "far from A1": lambda: workbook([HEADER, *ROWS], top=300, left=40),
    "numbers as text": lambda: workbook([HEADER, ["1", "0.5", " 1", "a"], *ROWS[1:]]),
    "a wrapped header": lambda: workbook([[*HEADER, "a\nnote"], *ROWS]),
    "an error in an unused column": lambda: workbook([[*HEADER, "x"], *([*row, "#N/A"] for row in ROWS)]),
    "other sheets": lambda: workbook([HEADER, *ROWS], change=hide_a_sheet_before),
    "a formula": lambda: with_part(
        workbook([HEADER, *ROWS]),
        "xl/worksheets/sheet1.xml",
        lambda xml: xml.replace(b"<v>2.25</v>", b"<f>9/4</f><v>2.25</v>"),
    ),
}


@pytest.mark.parametrize("kind", SAVED)
def test_untidy_sheets(api, kind):
    assert_as_json(api, BODY, "a.xlsx", SAVED[kind]())


def test_kinds_of_cell_as_groups(api):
    groups = {
        "true": True,
        "2026-03-01": datetime.date(2026, 3, 1),
        "2026-03-01 12:30:00": datetime.datetime(2026, 3, 1, 12, 30),
        "7": 7.0,
        "007": "007",
    }
    body = regression([{"prediction": 1, "label": 2, "group": text} for text in groups])
    assert_as_json(api, body, "a.xlsx", workbook([HEADER[1:], *([1, 2, cell] for cell in groups.values())]))


@pytest.mark.parametrize(
    ("row", "column"),
    [
        (["Total", 7.6, 9.25], None),
        ([4, "#DIV/0!", 1], "prediction"),
        ([4, 1, 1, "#N/A"], "group"),
        ([4, None, 1], "prediction"),
        ([2.0**60, 1, 1], "id"),
    ],
)
def test_an_error_has_the_row_of_the_sheet(api, row, column):
    content = workbook([["Title"], HEADER, *ROWS, [], row], top=70, left=3)
    refused_at(upload(api, nine_residuals(), "a.xlsx", content), 76, column)


def test_what_holds_no_table(api):
    problem(upload(api, nine_residuals(), "a.xlsx", workbook([])), 422, mentions=["empty"])
    for content in (b"prediction,label\n1,2", b"\xd0\xcf\x11\xe0", pickle.dumps(ROWS)):
        problem(upload(api, nine_residuals(), "a.xlsx", content), 415, mentions=["CSV"])
