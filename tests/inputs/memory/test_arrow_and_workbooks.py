"""Arrow files and workbooks in which a few bytes stand for very many."""

import struct

import numpy as np
import pyarrow as pa
import pytest

from tests.inputs.memory.capped import MB
from tests.inputs.memory.test_binary_files import LONG, ROWS, one_list, same
from tests.support.files import arrow, with_part, workbook
from tests.support.replies import ok, problem

SHEET = "xl/worksheets/sheet1.xml"
SMALL = [["prediction", "metadata"], [1, "{}"]]


def items(column, **options):
    return arrow({"prediction": np.ones(len(column)), "metadata": column}, compression="zstd", **options)


def nulls(count):
    return pa.Array.from_buffers(pa.null(), count, [None])


def views_of_one_text():
    _, view, text = pa.array([LONG], pa.string_view()).buffers()
    views = pa.py_buffer(view.to_pybytes()[:16] * ROWS)
    return pa.Array.from_buffers(pa.string_view(), ROWS, [None, views, text])


def views_of_one_list():
    return pa.ListViewArray.from_arrays([0] * ROWS, [20_000] * ROWS, pa.array(np.zeros(20_000)))


EXPANDING = {
    "compression": lambda: items(pa.array(["x" * 100 * MB])),
    "dictionary": lambda: items(same(LONG)),
    "in a struct": lambda: items(pa.StructArray.from_arrays([same(LONG)], ["a"])),
    "in one list": lambda: items(one_list(same(LONG)), new=pa.ipc.new_stream),
    "a run": lambda: items(pa.RunEndEncodedArray.from_arrays([ROWS], [LONG])),
    "views of texts": lambda: items(views_of_one_text()),
    "views of lists": lambda: items(views_of_one_list()),
    "a list of nulls": lambda: items(one_list(nulls(400 * MB))),
    "rows of nulls": lambda: arrow({"prediction": nulls(2000 * MB)}),
}


@pytest.mark.parametrize("kind", EXPANDING)
def test_arrow_that_expands(capped, kind):
    problem(capped.predict("numbers", "a.arrow", EXPANDING[kind]()), 413, mentions=["COVERSET_MAX_"])


@pytest.mark.parametrize(("stated", "status"), [(1 << 40, 413), (100, 400)])
def test_a_buffer_that_misstates_its_size(capped, stated, status):
    true, lie = (struct.pack("<q", size) + b"\x28\xb5\x2f\xfd" for size in (30 * MB, stated))
    content = items(pa.array(["x" * 30 * MB]))
    assert true in content
    problem(capped.predict("numbers", "a.arrow", content.replace(true, lie)), status)


def test_a_dictionary_within_the_limit(capped):
    values = pa.array(['{"a":' + " " * 60_000 + "1}", "{}"])
    content = items(pa.DictionaryArray.from_arrays([0] + [1] * (ROWS - 1), values))
    assert len(ok(capped.predict("numbers", "a.arrow", content))["predictions"]) == ROWS


def test_a_workbook_that_unzips_to_too_much(capped):
    content = with_part(workbook(SMALL), SHEET, lambda xml: xml + b" " * 100 * MB)
    problem(capped.predict("numbers", "a.xlsx", content), 413, mentions=["MAX_PREDICT_BYTES"])
    size = content.rindex(SHEET.encode()) - 22  # Where the archive's directory states it.
    understated = content[:size] + struct.pack("<I", 1000) + content[size + 4 :]
    problem(capped.predict("numbers", "a.xlsx", understated), 400)


@pytest.mark.parametrize("cell", ["XFD1048576", "Z1000000"])
def test_a_cell_far_from_the_table(capped, cell):
    content = workbook(SMALL, change=lambda book: book.active.__setitem__(cell, 1))
    problem(capped.predict("numbers", "a.xlsx", content), 413, mentions=["far from the table"])


def test_a_shared_text_in_every_row(capped):
    row = b'<row><c><v>1</v></c><c t="s"><v>0</v></c></row>'
    content = with_part(workbook(SMALL), SHEET, lambda xml: xml.replace(b"</row>", b"</row>" + row * ROWS, 1))
    shared = b"<sst><si><t>%b</t></si></sst>" % LONG.encode()
    content = with_part(content, "xl/sharedStrings.xml", lambda _: shared)
    problem(capped.predict("numbers", "a.xlsx", content), 413)
