"""CSV and JSON Lines that are very wide, very long in one place, or mostly empty."""

import gzip
import json

import pytest

from tests.inputs.memory.capped import MB, numbered, repeated
from tests.support.replies import ok, problem

SIZE = 20 * MB
NESTS = b"[[[[[[[[]]]]]]]]"


@pytest.mark.parametrize(("classes", "rows"), [(30_000, 20), (1000, 2000), (19, 100_000)])
def test_a_csv_of_many_classes(capped, classes, rows):
    header = ",".join(["label", *(f"p_{i}" for i in range(classes))])
    content = (header + ("\n0,1.0" + ",0.0" * (classes - 1)) * rows).encode()
    assert ok(capped.calibrate("a.csv", content, score="lac"), 201)["n"] == rows


def test_one_huge_line(capped):
    for name, content in [
        ("a.csv", b"prediction,label\n" + repeated(b"ab", SIZE)),
        ("a.csv", b"prediction,label\n" + repeated(b'"a\nb"', SIZE)),
        ("a.csv", b"prediction,label\n1,2\n" + repeated(b"ab", SIZE)),
        ("a.csv", b"\n".join([repeated(b"ab", 4 * MB)] * 5)),
        ("a.jsonl", b"{%b}" % numbered(b'"%d":0', SIZE)),
        ("a.jsonl", b"{%b}" % numbered(b'"%d":0', 8 * MB)),
    ]:
        problem(capped.calibrate(name, content), 413)


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [("a.csv.gz", b"prediction\n", b"1\n"), ("a.jsonl.gz", b"", b'{"prediction":1}\n')],
)
def test_blank_lines(capped, name, head, row):
    blank = gzip.compress(b"\n" * MB) * 60
    content = gzip.compress(head + row) + blank
    assert len(ok(capped.predict("numbers", name, content, expanded=60 * MB))["predictions"]) == 1
    refused = capped.predict("numbers", name, content + gzip.compress(row), expanded=60 * MB)
    problem(refused, 413, mentions=["blank lines"])


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [
        ("a.jsonl", b"", b"{}\n"),
        ("a.csv", b"prediction,label" + b"," * 30 + b"\n", b'"1",2' + b"," * 30 + b"\n"),
    ],
    ids=["jsonl", "wide csv"],
)
def test_too_many_rows(capped, name, head, row):
    problem(capped.calibrate(name, head + row * 2_000_001), 413, mentions=["COVERSET_MAX_EXAMPLES"])


def test_short_rows_under_many_classes(capped):
    classes = list(range(50_000))
    full = json.dumps({"label": 0, "probabilities": [1] + [0] * 49_999}).encode() + b"\n"
    content = full * 10 + b'{"label":0,"probabilities":[1]}\n' * 50_000
    problem(capped.calibrate("a.jsonl", content, score="lac", classes=classes), 422, mentions=["line 11"])
    content = json.dumps({"label": 0} | {f"p_{i}": 0 for i in range(5000)}).encode() + b"\n{}" * 200_000
    problem(capped.calibrate("a.jsonl", content, score="lac"), 422)


def test_one_column_for_every_class(capped):
    fields = {"classes": list(range(10_000)), "columns": {"probabilities": ["a"] * 10_000}}
    content = b"label,a\n" + b"0,0.0001\n" * 100_000
    problem(capped.calibrate("a.csv", content, score="lac", **fields), 422, loc=["columns"])


@pytest.mark.parametrize(
    ("entry", "size"),
    [(b"0", 100_000), (NESTS, 4 * MB), (b"(1,)", 4 * MB), (b"(1,)", 30_000)],
    ids=["numbers", "nests", "long literal", "literal"],
)
def test_long_cells(capped, entry, size):
    def table(header, row):
        return header + b"\n" + (row % repeated(entry, size) + b"\n") * (SIZE // size if size < MB else 3)

    for predictor, content in [
        ("numbers", table(b"prediction\tmetadata", b'1\t{"a":[%b]}')),
        ("pets", table(b"id\tprobabilities", b"1\t[%b]")),
        ("pets", table(b"id\tprobabilities", b'1\t{"cat":[%b]}')),
    ]:
        problem(capped.predict(predictor, "a.tsv", content), 422, mentions=["line 2"])
    content = table(b"item_id\tlabel", b"a\t[%b]")
    problem(capped.send_file("/v1/predictors/tags/outcomes", "a.tsv", content), 422, mentions=["line 2"])


def test_a_fault_after_several_steps_keeps_its_line(capped):
    row = b'1\t{"a":[%b]}\n' % repeated(NESTS, 4000)
    content = b"prediction\tmetadata\n\n" + row * 600 + b"1\t[]\n"
    problem(capped.predict("numbers", "a.tsv", content), 422, loc=["items", 600], mentions=["line 603"])
