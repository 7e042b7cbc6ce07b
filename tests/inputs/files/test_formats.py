"""Every format gives the calibration that JSON gives."""

import pickle
import zipfile
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from tests.support.data import PETS, classification, nine_pets, nine_residuals, regression, with_column
from tests.support.files import WRITERS, assert_as_json, columns_of, npy, npz, parquet, saved, upload, written
from tests.support.replies import problem

C9 = columns_of(nine_pets()["examples"])
MATRIX = np.array(C9["probabilities"])
NAMED = [dict(zip(PETS[::-1], row[::-1], strict=True)) for row in C9["probabilities"]]
PIECES = [
    "01",
    "1",
    "NA",
    "null",
    "1e3",
    "True",
    "é",
    "猫",
    "a,b",
    "a;b",
    '"',
    "'",
    "a\tb",
    "a\nb",
    "[",
    "a b",
    "#",
]


def random_body(rng):
    n = int(rng.integers(1, 30))

    def texts(count):
        return ["".join(rng.choice(PIECES, rng.integers(1, 3))) for _ in range(count)]

    if rng.random() < 0.4:
        numbers = rng.normal(size=(n, 2)) * 10.0 ** rng.integers(-300, 300, (n, 2))
        body = regression([{"prediction": a, "label": b} for a, b in numbers.tolist()])
    else:
        k = int(rng.integers(2, 6))
        names = [p for p in PIECES if "\n" not in p]
        classes = rng.choice(names if rng.random() < 0.7 else 20, k, replace=False).tolist()
        rows = rng.dirichlet(np.full(k, 0.3), n).tolist()
        body = classification(
            [{"probabilities": p, "label": classes[rng.integers(k)]} for p in rows], classes
        )
    if rng.random() < 0.7:
        body = with_column(body, "id", [f"{text}-{i}" for i, text in enumerate(texts(n))])
    if rng.random() < 0.5:
        body = with_column(body, "group", texts(n))
    if rng.random() < 0.3:
        body = with_column(body, "weight", rng.lognormal(size=n).tolist()) | {"weighted": True}
    return body


@pytest.mark.parametrize("seed", range(20))
def test_any_table_has_one_digest_in_every_format(api, seed):
    body = random_body(np.random.default_rng(seed))
    for name in WRITERS:
        assert_as_json(api, body, name, saved(name, body["examples"], body.get("classes")))


@pytest.mark.parametrize("name", WRITERS)
def test_multilabel(api, name):
    labels = [["cat", "fox"], [], ["dog"]]
    body = classification(
        [{"probabilities": [0.9, 0.5, 0.25], "label": y} for y in labels], score="multilabel"
    )
    flags = [row | {"label": [pet in row["label"] for pet in PETS]} for row in body["examples"]]
    assert_as_json(api, body, name, saved(name, flags if name.endswith("npz") else body["examples"]))


@pytest.mark.parametrize(
    "probabilities",
    [
        pa.array(NAMED),
        pa.array([list(row.items()) for row in NAMED], pa.map_(pa.string(), pa.float64())),
        pa.array([[{"label": name, "score": p} for name, p in row.items()] for row in NAMED]),
        pa.array(C9["probabilities"], pa.list_(pa.float32(), 3)),
        pa.array(C9["probabilities"], pa.large_list(pa.float64())),
        pa.array([str(row) for row in C9["probabilities"]]),
    ],
    ids=["struct", "map", "labels and scores", "fixed list", "large list", "text"],
)
def test_nested_and_dictionary_parquet_columns(api, probabilities):
    columns = {"probabilities": probabilities, "label": pa.array(C9["label"]).dictionary_encode()}
    assert_as_json(api, nine_pets(), "a.parquet", parquet(columns, row_group_size=4))


def test_parquet_decimals_round_as_their_text_does(api):
    texts = ["0.1", "0.3", "1234567.891", "0.00000007", "-4.35"]
    body = regression([{"prediction": float(text), "label": 1} for text in texts])
    assert_as_json(
        api, body, "a.parquet", parquet({"prediction": list(map(Decimal, texts)), "label": [1] * 5})
    )


@pytest.mark.parametrize(
    "matrix",
    [np.asfortranarray(MATRIX), MATRIX.astype(">f8"), MATRIX.astype("f2"), np.asfortranarray(MATRIX, ">f4")],
    ids=["Fortran order", "big-endian", "float16", "all of them"],
)
@pytest.mark.parametrize("text", ["<U3", ">U3", "S3"])
def test_layouts_of_arrays(api, matrix, text):
    assert_as_json(api, nine_pets(), "a.npz", npz(probabilities=matrix, label=np.array(C9["label"], text)))


@pytest.mark.parametrize("classes", [None, ["fox", "cat", "dog"], [7, 3, 5]])
def test_an_npz_lists_its_classes_or_numbers_them(api, classes):
    body = nine_pets(classes or [0, 1, 2])
    content = npz(**columns_of(body["examples"]), **({"classes": classes} if classes else {}))
    declared = assert_as_json(api, body, "a.npz", content)
    del body["classes"]
    assert upload(api, body, "a.npz", content).json()["digest"] == declared["digest"]


def test_an_npz_whose_classes_contradict_the_request_is_refused(api):
    problem(
        upload(api, nine_pets(), "a.npz", npz(**C9, classes=PETS[::-1])), 422, mentions=["classes", "order"]
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label": C9["label"][:8]}, "rows"),
        ({"probabilities": MATRIX[:, :2]}, "3 classes"),
        ({"probabilities": MATRIX[None]}, "shape"),
        ({"probabilities": MATRIX.astype(complex)}, "complex"),
        ({"id": np.arange(9) + 2.0**53}, "lost digits"),
    ],
)
def test_arrays_that_do_not_fit(api, change, cause):
    problem(upload(api, nine_pets(), "a.npz", npz(**C9 | change)), 422, mentions=[cause])


def test_a_missing_value_in_a_later_row_group_has_its_row(api):
    content = parquet({"prediction": [1.0] * 7 + [None], "label": [1] * 8}, row_group_size=3)
    problem(upload(api, nine_residuals(), "a.parquet", content), 422, loc=["examples", 7, "prediction"])


def test_pickled_objects_are_never_loaded(api, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "loaded"), "w")

    content = npz(**C9 | {"label": np.array([Marker()] * 9)})
    problem(upload(api, nine_pets(), "a.npz", content), 422, mentions=["pickled", "label"])
    assert not (tmp_path / "loaded").exists()


def workbook(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")


@pytest.mark.parametrize("name", ["a.json", "a.xls", "a.pkl", "a", "a.parquet.gz", "a.csv", "a.jsonl"])
def test_other_formats_and_wrong_names_are_told_what_to_save(api, name):
    for content in (written(workbook), pickle.dumps(C9)):
        problem(upload(api, nine_pets(), name, content), 415, mentions=["CSV", "Parquet"])


def test_one_array_cannot_calibrate(api):
    problem(upload(api, nine_pets(), "a.npy", npy(MATRIX)), 415, mentions=[".npz"])
