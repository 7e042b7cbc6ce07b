"""Parquet files and NumPy archives in which a few bytes stand for very many."""

import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.inputs.memory.capped import MB
from tests.support.files import archive, npy, npz, parquet
from tests.support.replies import ok, problem

ROWS = 10_000
LONG = '{"a": "%s"}' % ("x" * 100_000)
DELTA = {"use_dictionary": False, "column_encoding": {"metadata": "DELTA_BYTE_ARRAY"}}


def same(value, rows=ROWS, kind=None):
    """A column that holds its one value once."""
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), pa.array([value], kind))


def same_in_chunks(value, kind=None, rows=ROWS):
    return pa.chunked_array([pa.array([value] * 100, kind)] * (rows // 100))


def one_list(values):
    return pa.ListArray.from_arrays([0, len(values)], values)


def items(column, **options):
    columns = {"prediction": np.ones(len(column)), "metadata": column}
    return parquet(columns, compression="zstd", **options)


REPEATED = {
    "dictionary": lambda: items(same(LONG)),
    "unmarked dictionary": lambda: items(same(LONG), store_schema=False),
    "in a struct": lambda: items(pa.StructArray.from_arrays([same(LONG)], ["a"]), store_schema=False),
    "in one list": lambda: items(one_list(same(LONG)), store_schema=False),
    "in a map": lambda: items(same_in_chunks([("a", LONG)], pa.map_(pa.string(), pa.string()), 5000)),
    "as JSON": lambda: items(same_in_chunks(LONG, pa.json_(), 5000)),
    "shared prefix": lambda: items(same_in_chunks(LONG, rows=5000), **DELTA),
    "fixed length": lambda: items(same_in_chunks(LONG.encode(), pa.binary(len(LONG)), 5000)),
    "run": lambda: items(one_list(pa.nulls(20 * MB, pa.int8()))),
}


@pytest.mark.parametrize("kind", REPEATED)
def test_a_repeated_value_counts_every_time(capped, kind):
    problem(capped.predict("numbers", "a.parquet", REPEATED[kind]()), 413, mentions=["MAX_PREDICT_BYTES"])


def test_a_repeated_value_in_any_column(capped):
    text = same(f"[{'0,' * 50_000}1]")
    problem(capped.predict("pets", "a.parquet", parquet({"probabilities": text})), 413)
    content = parquet({"probabilities": text, "label": np.zeros(ROWS, int)})
    problem(capped.calibrate("a.parquet", content, score="lac", classes=[0, 1]), 413)
    content = parquet({"item_id": same("a"), "label": text})
    problem(capped.send_file("/v1/predictors/tags/outcomes", "a.parquet", content), 413)
    content = parquet({"item_id": same("a" * 1000, MB), "label": np.ones(MB)})
    problem(capped.send_file("/v1/predictors/numbers/outcomes", "a.parquet", content), 413)


def test_a_shared_prefix_in_one_list(capped):
    options = DELTA | {"column_encoding": {"metadata.list.element": "DELTA_BYTE_ARRAY"}}
    content = items(pa.array([[LONG] * 1000]), **options)
    problem(capped.predict("numbers", "a.parquet", content), 413, mentions=["plain encoding"])


@pytest.mark.parametrize("options", [{}, DELTA, {"data_page_version": "2.0", "row_group_size": 300}])
def test_repeated_values_within_the_limit(capped, options):
    """One long text among short ones must not count for every row."""
    texts = ['{"a":' + " " * 60_000 + "1}"]
    content = items(pa.array(texts + ['{"a":2}'] * (ROWS - 1)), **options)
    first, second, *_ = ok(capped.predict("numbers", "a.parquet", content))["predictions"]
    assert [capped.api.record(p)["input"]["metadata"] for p in (first, second)] == [{"a": 1}, {"a": 2}]


@pytest.mark.parametrize("kind", [pa.string_view(), pa.dictionary(pa.int32(), pa.string())], ids=str)
def test_labels_in_any_kind_of_string(capped, kind):
    content = parquet({"item_id": pa.array(["a"], kind), "label": pa.array([["cat"]], pa.list_(kind))})
    ok(capped.send_file("/v1/predictors/tags/outcomes", "a.parquet", content))


def test_a_run_within_the_limit(capped):
    content = items(one_list(pa.StructArray.from_arrays([pa.nulls(5 * MB, pa.int8())], ["a"])))
    problem(capped.predict("numbers", "a.parquet", content, expanded=20 * MB), 422, mentions=["metadata"])


def varint(number):
    """As Thrift writes a size of five bytes."""
    return bytes(2 * number >> shift & 127 | 128 * (shift < 28) for shift in range(0, 35, 7))


def test_a_footer_that_understates_the_size(capped):
    content = items(pa.array(["x" * 300 * MB]), use_dictionary=False, write_statistics=False)
    size = (
        pyarrow.parquet.read_metadata(pa.BufferReader(content)).row_group(0).column(1).total_uncompressed_size
    )
    assert varint(size) in content
    problem(capped.predict("numbers", "a.parquet", content.replace(varint(size), varint(100))), 413)


def test_a_footer_that_is_too_long(capped):
    content = b"PAR1" + bytes(68 * MB) + (68 * MB).to_bytes(4, "little") + b"PAR1"
    problem(capped.calibrate("a.parquet", content), 413, mentions=["footer"])


def test_parquet_of_many_classes(capped):
    columns = {f"p_{i}": np.full(20, float(i == 0)) for i in range(10_000)} | {"label": ["0"] * 20}
    assert ok(capped.calibrate("a.parquet", parquet(columns), score="lac"), 201)["n"] == 20


def test_an_array_with_a_huge_header(capped):
    content = archive([("prediction.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\x7f" + b" " * 250 * MB)])
    problem(capped.predict("numbers", "a.npz", content), 400)


def test_an_archive_that_numpy_would_not_write(capped):
    content = archive([("prediction.npy", npy(np.ones(1)))], zipfile.ZIP_BZIP2)
    problem(capped.predict("numbers", "a.npz", content), 415, mentions=["savez_compressed"])
    content = archive([(f"{i:0200}", b"") for i in range(30_000)], zipfile.ZIP_STORED)
    problem(capped.predict("numbers", "a.npz", content), 413, mentions=["list of arrays"])


def test_an_archive_of_many_arrays(capped):
    array = npy(np.ones(2000))
    content = archive([("prediction.npy", array), *((f"{i}.npy", array) for i in range(10_000))])
    assert len(ok(capped.predict("numbers", "a.npz", content))["predictions"]) == 2000


@pytest.mark.parametrize("kind", ["i1", "S1"])
def test_a_matrix_of_single_bytes(capped, kind):
    matrix = np.zeros((5000, 2000), "i1")
    matrix[:, 0] = 1
    outputs = matrix if kind == "i1" else (matrix + ord("0")).view(kind)
    content = npz(probabilities=outputs, label=matrix.astype(bool))
    assert ok(capped.calibrate("a.npz", content, score="multilabel"), 200, 201)["example_count"] == 5000
