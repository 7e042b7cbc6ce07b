"""Whatever form the rows have, and however they travel, the client gives what the JSON API gives."""

import datetime
import pickle
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from coverset_client import CoversetWarning, Invalid, UnusableInput
from tests.support.data import PETS, nine_pets, nine_residuals, unique
from tests.support.kinds import KINDS, by_field, deploy_kind, ends_of

pytestmark = pytest.mark.filterwarnings("ignore::coverset_client.CoversetWarning")
P = np.array([[0.5, 0.5, 0], [0.875, 0.125, 0], [0, 0.25, 0.75]])
SETS = [["cat", "dog"], ["cat"], ["fox"]]


def assert_same(regions, expected):
    if "set" in expected[0]:
        assert regions.labels.tolist() == [answer["set"] for answer in expected]
        if regions.classes:
            assert regions.sets.tolist() == [
                [c in answer["set"] for c in regions.classes] for answer in expected
            ]
    else:
        ends = [ends_of(answer, [np.nan, np.nan]) for answer in expected]
        np.testing.assert_array_equal(np.c_[regions.lower, regions.upper], ends)
        assert regions.widths.tolist() == [float(answer["width"]) for answer in expected]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_answer_in_one_piece_and_in_many(connect, service, tight, kind):
    for server, as_table in ((service, False), (service, True), (tight, False), (tight, True)):
        predictor, items = deploy_kind(server.api, kind)
        data, fields = (items, {}) if as_table else (None, by_field(items))
        answers = connect(server).predict(predictor.name, data, model_version=predictor.model, **fields)
        records = predictor.records()[::-1]
        expected = [predictor.one(item) for item in items[:7]]
        assert [r.get("set", r.get("interval")) for r in records[:7]] == [
            answer.get("set", answer.get("interval")) for answer in expected
        ]
        assert_same(answers, records)
        for level, regions in enumerate(answers.by_alpha.values()):
            assert_same(regions, [record["by_alpha"][level] for record in records])
        assert list(answers.by_alpha) == KINDS[kind][2].get("extra_alphas", [])
        frame = answers.to_pandas()
        for name in ("id", "item_id", "condition", "action", "revision"):
            assert frame[name].tolist() == [record[name] for record in records]
        assert answers.best_guesses.tolist() == [record.get("best_guess") for record in records]
        assert answers.spot_checks.tolist() == ["spot_check" in record for record in records]


FORMS = {
    "array": lambda: {"probabilities": P},
    "float32 in Fortran's order": lambda: {"probabilities": np.asfortranarray(P, np.float32)},
    "lists": lambda: {"probabilities": P.tolist()},
    "logits": lambda: {"logits": np.log(P + 1e-30)},
    "a dictionary a row": lambda: {"probabilities": [dict(zip(PETS, row, strict=True)) for row in P]},
    "a column a class": lambda: {"probabilities": dict(zip(PETS[::-1], P.T[::-1], strict=True))},
    "pandas, by name": lambda: {"probabilities": pd.DataFrame(P, columns=PETS, index=[5, 3, 9])[PETS[::-1]]},
    "pandas, unnamed": lambda: {"probabilities": pd.DataFrame(P)},
    "pandas, lists": lambda: {"probabilities": pd.Series(list(P))},
    "pandas, whole": lambda: {"data": pd.DataFrame(P, columns=PETS).add_prefix("p_").assign(note=None)},
    "polars, by name": lambda: {"probabilities": pl.DataFrame(P, PETS, orient="row")[PETS[::-1]]},
    "polars, unnamed": lambda: {"probabilities": pl.DataFrame(P, orient="row")},
    "polars, arrays": lambda: {
        "data": pl.DataFrame({"probabilities": P, "day": [datetime.date.today()] * 3})
    },
    "polars, lists": lambda: {"probabilities": pl.Series(P.tolist())},
    "arrow": lambda: {"data": pa.table({"probabilities": P.tolist()})},
}


@pytest.mark.parametrize("form", FORMS)
def test_outputs_in_any_form_calibrate_and_predict_alike(client, service, form):
    predictor = service.api.deploy(nine_pets(alpha=0.1))
    answers = client.predict(predictor.name, model_version=predictor.model, **FORMS[form]())
    assert answers.labels.tolist() == SETS
    fields = {"model_version": unique("model"), "score": "lac", "alpha": np.float32(0.3), "classes": PETS}
    calibration = client.calibrate(**fields, **FORMS[form](), label=pd.Categorical(["dog", "cat", "dog"]))
    assert (calibration.alpha, calibration.threshold) == (0.3, pytest.approx(0.75))


@pytest.mark.parametrize("rows", [2, 2000])
@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (np.array, [7, 2**62]),
        (list, ["007", "é\0"]),
        (list, ["a", "b" * 1000]),
        (list, [1, "x"]),
        (list, [2**63, -1]),
        (lambda values: pd.Series(values, dtype="Int64"), [2**62 + 1, None]),
        (pd.Series, ["a", None]),
        (pl.Series, [2**62 + 1, None]),
        (lambda values: [*map(uuid.UUID, values)], [str(uuid.UUID(int=1))] * 2),
        (lambda values: pd.to_datetime(values), ["2027-01-02T03:00:00"] * 2),
    ],
)
def test_ids_keep_their_spelling(client, service, given, stored, rows):
    predictor, ids = service.api.deploy(nine_residuals()), stored * (rows // 2)
    answers = client.predict(
        predictor.name, model_version=predictor.model, prediction=[0] * rows, id=given(ids)
    )
    assert answers.item_ids.tolist() == [None if each is None else str(each) for each in ids]


def test_numbered_columns_are_never_read_as_other_classes(client, service):
    def sets(classes, frame):
        predictor = service.api.deploy(nine_pets(classes))
        return client.predict(predictor.name, model_version=predictor.model, probabilities=frame).labels[0]

    frame = pd.DataFrame([[1.0, 0, 0]])
    assert sets([0, 1, 2], frame[[2, 1, 0]]) == sets([2, 0, 1], frame[[2, 1, 0]]) == [0]
    assert sets([1, 2, 3], frame) == [1]
    for classes, sent in ([2, 0, 1], frame), ([0, 1, 2], frame[[0]]):
        with pytest.raises(Invalid, match="classes"):
            sets(classes, sent)


def test_a_masked_value_is_missing_and_a_whole_float_is_an_id(client, service):
    predictor = service.api.deploy(nine_residuals())
    with pytest.raises(Invalid, match=r"prediction\[1\]"):
        client.predict(
            predictor.name, model_version=predictor.model, prediction=np.ma.array([1, 2], mask=[0, 1])
        )
    answers = client.predict(predictor.name, model_version=predictor.model, prediction=[1], id=[7.0])
    assert answers.item_ids[0] == "7"


def test_large_inputs_go_in_binary_pieces_with_a_key_each(client, service, wire):
    predictor = service.api.deploy(nine_residuals())
    answers = client.predict(
        predictor.name, model_version=predictor.model, prediction=np.arange(25_000)[:, None]
    )
    assert answers.lower.tolist() == list(range(-8, 24_992))
    assert all(b'filename="rows.npz"' in request.read()[:1000] for request in wire.sent)
    assert len({request.headers["Idempotency-Key"] for request in wire.sent}) == len(wire.sent) == 3
    outcomes = client.send_outcomes(predictor.name, prediction_id=answers.ids, label=np.zeros(25_000))
    assert (outcomes.recorded, client.report(predictor.name).coverage.estimate) == (25_000, 9 / 25_000)


def test_a_matrix_of_labels_holds_flags_and_lists_hold_classes(client):
    fields = {"score": "multilabel", "alpha": 0.5, "classes": [0, 1], "probabilities": [[0.9, 0.2]] * 2}
    flags = np.array([[0, 1], [1, 0]])
    for labels, more, stored in (
        (flags, {}, [[1], [0]]),
        (flags, {"group": ["a", None]}, [[1], [0]]),
        (sparse.csr_matrix(flags), {}, [[1], [0]]),
        (pd.DataFrame(flags), {}, [[1], [0]]),
        (pd.DataFrame({"y": [[1], [0]]}), {}, [[1], [0]]),
        (flags.tolist(), {}, [[0, 1], [0, 1]]),
        ([{1}, set()], {}, [[1], []]),
    ):
        calibration = client.calibrate(model_version=unique("model"), **fields, label=labels, **more)
        assert [example.label for example in client.examples(calibration)] == stored


def test_metadata_p_values_and_files(client, service, tmp_path):
    predictor = service.api.deploy(nine_pets(alpha=0.1))
    sent = {"model_version": predictor.model, "p_values": True, "probabilities": P}
    metadata = pd.DataFrame({"score": ["Infinity"] * 3, "n": [1, 2, 3]})
    answers = client.predict(predictor.name, **sent, metadata=metadata)
    record = client.prediction(answers.ids[1])
    assert (record.input.metadata, record.p_values) == (
        {"score": "Infinity", "n": 2},
        answers.p_values[1].tolist(),
    )
    (file := tmp_path / "rows.csv").write_text("p_cat;p_dog;p_fox\n0,5;0,5;0\n1;x;0\n")
    with pytest.raises(Invalid, match="Line 3, column 'p_dog'"):
        client.predict(predictor.name, file, model_version=predictor.model)
    assert pickle.loads(pickle.dumps(answers)).labels.tolist() == SETS


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({}, "There are no rows"),
        ({"probabilities": np.empty((0, 3))}, "There are no rows"),
        ({"data": P}, "under its field's name"),
        ({"probabilities": P, "id": [1, 2]}, "`probabilities` has 3, `id` has 2"),
        ({"probabilities": P, "group": "abc"}, "`group` must have one entry for each row"),
        ({"probabilities": P, "metadata": [{"a": object()}] * 3}, "the type object cannot be sent"),
        ({"data": pd.DataFrame(P, columns=["a", "a", "b"])}, "'a' more than once"),
        ({"probabilities": P, "item_id": [1, 2, 3]}, "have no `item_id`"),
        ({"probabilities": P, "id": pd.MultiIndex.from_tuples([(1, 2)] * 3)}, "several levels"),
        ({"data": pl.LazyFrame({"a": [1]})}, "collect"),
        ({"data": "rows.csv", "id": [1]}, "must be a column in it"),
    ],
)
def test_arguments_that_make_no_request_send_none(client, wire, given, said):
    with pytest.raises(UnusableInput, match=said):
        client.predict("any", model_version="m", **given)
    assert wire.sent == []


def test_warnings_point_at_the_callers_line_and_infinity_is_a_number(client):
    with pytest.warns(CoversetWarning) as caught:
        calibration = client.calibrate(
            model_version=unique("model"), score="absolute_residual", alpha=0.1, prediction=[1], label=[2]
        )
    assert [(each.message.code, each.filename) for each in caught] == [("too_few_examples", __file__)]
    assert calibration.threshold == np.inf


def test_a_notebook_shows_short_tables_in_which_text_stays_text(client, service):
    predictor = service.api.deploy(nine_pets(["<b>", "dog", "fox"], description="<script>"))
    answers = client.predict(predictor.name, model_version=predictor.model, probabilities=[[1, 0, 0]] * 50)
    shown = answers._repr_html_() + client.calibration(predictor.calibration)._repr_html_()
    assert ("<b>" in shown, "<script>" in shown, "&lt;b&gt;" in shown) == (False, False, True)
    assert ("And 30 more." in shown, repr(answers)) == (True, "<Answers of 50 rows: 50 accept>")
    assert service.admin_key not in repr(client)
    with pytest.raises(AttributeError, match="These answers are sets"):
        _ = answers.lower
