"""Every way in which Arrow stores a column gives the same result."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from tests.support.data import PETS, classification, nine_pets
from tests.support.files import arrow, assert_as_json, columns_of, upload
from tests.support.replies import problem

C9 = columns_of(nine_pets()["examples"])
PLACES = pa.array([PETS.index(label) for label in C9["label"]], pa.uint32())
NAMED = [dict(zip(PETS, row, strict=True)) for row in C9["probabilities"]]
COLUMNS = {
    "dictionary": {"label": pa.array(C9["label"]).dictionary_encode()},
    "views": {"label": pa.array(C9["label"], pa.string_view())},
    "dictionary of views": {
        "label": pa.DictionaryArray.from_arrays(PLACES, pa.array(PETS, pa.string_view()))
    },
    "runs": {"label": pc.run_end_encode(pa.array(C9["label"]))},
    "fixed list": {"probabilities": pa.array(C9["probabilities"], pa.list_(pa.float32(), 3))},
    "list view": {"probabilities": pa.array(C9["probabilities"], pa.list_view(pa.float64()))},
    "struct": {"probabilities": pa.array(NAMED)},
    "map": {"probabilities": pa.array([list(r.items()) for r in NAMED], pa.map_(pa.string(), pa.float64()))},
    "nulls": {"group": pa.nulls(9)},
}


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("kind", COLUMNS)
def test_kinds_of_column(api, kind, new):
    columns = {"unused": pa.array(list("abcdefghi")).dictionary_encode()} | C9 | COLUMNS[kind]
    assert_as_json(api, nine_pets(), "a.ipc", arrow(columns, new, rows_a_batch=4, compression="lz4"))


def test_lists_of_categories_as_polars_saves_them(api):
    body = classification(
        [{"probabilities": [1, 0, 0], "label": [pet]} for pet in C9["label"]], score="multilabel"
    )
    labels = pa.LargeListArray.from_arrays(list(range(10)), COLUMNS["dictionary of views"]["label"])
    assert_as_json(api, body, "a.arrow", arrow(columns_of(body["examples"]) | {"label": labels}))


def test_what_is_refused(api):
    problem(
        upload(api, nine_pets(), "a.arrows", arrow(C9, pa.ipc.new_stream) * 2), 400, mentions=["one stream"]
    )
    problem(upload(api, nine_pets(), "a.feather", b"FEA1" + bytes(99)), 415, mentions=["version 2"])
    problem(upload(api, nine_pets(), "a.arrow", arrow(pa.table(C9).slice(0, 0))), 422, mentions=["no rows"])
    union = pa.UnionArray.from_sparse(pa.array([0] * 9, pa.int8()), [pa.array(C9["label"])])
    (error,) = problem(upload(api, nine_pets(), "a.arrow", arrow(C9 | {"label": union})), 422)["errors"]
    assert error["column"] == "label"
