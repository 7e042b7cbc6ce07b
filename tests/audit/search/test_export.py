"""Exports hold what the list holds, in each format."""

import csv
import io
import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.access.callers import ADMIN
from app.audit.search.export import WRITERS
from app.audit.search.schemas import Filters
from app.audit.search.service import EXPORT_PAGE
from app.audit.search.tabular import SCHEMA
from tests.support.api import ids
from tests.support.data import nine_pets, nine_residuals
from tests.support.replies import problem
from tests.support.trail import services_of

PATH = "/v1/predictions/export"
FORMATS = ["jsonl", "csv", "parquet"]


def export(predictor, form, **filters):
    query = {"format": form, "predictor": predictor.name, **filters}
    content = predictor.api.client.get(PATH, params=query).raise_for_status().content
    if form == "jsonl":
        return [json.loads(line) for line in content.splitlines()]
    if form == "parquet":
        table = pq.read_table(io.BytesIO(content))
        assert table.schema == SCHEMA
        return table.to_pylist()
    reader = csv.DictReader(io.StringIO(content.decode(), newline=""))
    assert reader.fieldnames == SCHEMA.names
    return list(reader)


def test_exports_that_take_turns_are_each_whole(api):
    predictor = api.deploy(nine_residuals())
    wanted = ids(reversed(predictor.predict(*range(EXPORT_PAGE + 1))))
    with ThreadPoolExecutor(6) as pool:
        assert [*map(ids, pool.map(lambda form: export(predictor, form), FORMATS * 2))] == [wanted] * 6


def test_every_format_holds_the_records_over_several_pages(api):
    predictor = api.deploy(nine_residuals())
    for batch in range(3):
        last = predictor.predict(
            *({"id": f"{batch}-{i}", "prediction": i / 7} for i in range(EXPORT_PAGE // 2))
        )
    predictor.label(last[-2:], [-0.5, last[-1]["interval"]["lower"]])
    records, table = predictor.records(limit=1000), export(predictor, "parquet")
    assert len(records) > EXPORT_PAGE
    assert export(predictor, "jsonl") == records
    for record, row, line in zip(records, table, export(predictor, "csv"), strict=True):
        flat = record | record["interval"] | {"covered": (record["outcome"] or {}).get("covered")}
        for name in ("id", "created_at", "item_id", "lower", "upper", "action", "threshold", "covered"):
            assert row[name] == flat[name]
        assert all(json.loads(row[name]) == record[name] for name in ("input", "policy", "score"))
        assert line == {name: "" if value is None else str(value) for name, value in row.items()}


def test_an_export_takes_the_filters_of_the_list(api):
    predictor = api.deploy(nine_pets(), policy={"max_size": 1})
    for group, output in [("a", [1, 0, 0]), ("b", [0.5, 0.5, 0]), ("a", [0.4, 0.3, 0.3])]:
        predictor.label([predictor.one({"id": group, "group": group, "probabilities": output})], ["cat"])
    middle = predictor.records()[1]["created_at"]
    for name, value, count in [
        ("item_id", "b", 1),
        ("group", "a", 2),
        ("covered", False, 1),
        ("condition", "oversized", 1),
        ("action", "abstain", 2),
        ("since", middle, 2),
        ("until", middle, 1),
        ("revision", 2, 0),
        ("model_version", "another", 0),
        ("calibration_id", predictor.calibration["id"], 3),
    ]:
        listed = ids(predictor.records(**{name: value}))
        assert len(listed) == count, name
        for form in FORMATS:
            assert ids(export(predictor, form, **{name: value})) == listed, (name, form)
    for query in ({"format": "xlsx"}, {"predicter": "pets"}, {"limit": 1}):
        problem(api.client.get(PATH, params=query), 422)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " =1", "\r=1", "'=1", '=",\n=1'])
def test_a_callers_text_is_no_formula_in_csv(api, text):
    predictor = api.deploy(nine_pets([text, "b", "c"]), policy={"on_empty": "best_guess"})
    item = {"id": text, "group": text, "unit": text, "metadata": {text: text}}
    predictor.label([predictor.one(item | {"probabilities": [0.4, 0.3, 0.3]})], [text])
    (line,), (row,) = export(predictor, "csv"), export(predictor, "parquet")
    for name in ("item_id", "group", "unit", "best_guess", "label"):
        assert (line[name], row[name]) == (f"'{text}", text)
    assert [cell for cell in line.values() if cell.lstrip().startswith(tuple("=+-@"))] == []


def test_memory_does_not_grow_with_the_number_of_predictions(server):
    def peak(services, predictor):
        filters = Filters(predictor=predictor.name)
        tracemalloc.start()
        try:
            assert sum(map(len, WRITERS["jsonl"].write(services.audit.export(ADMIN, filters))))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few, many = server.api.deploy(nine_residuals()), server.api.deploy(nine_residuals())
    for predictor in [few] * 2 + [many] * 6:
        predictor.predict(*range(EXPORT_PAGE))
    with services_of(server.database) as services:
        assert peak(services, many) < 1.3 * peak(services, few)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_tables_are_handed_over_page_by_page(serve, database, monkeypatch, form):
    monkeypatch.setattr("app.audit.search.export.ROW_GROUP_BYTES", 1 << 16)
    serve(database).api.deploy(nine_residuals()).predict(*range(200))
    with services_of(database) as services:
        (page,), held, sent = services.audit.export(ADMIN, Filters()), [], []
    tracemalloc.start()
    try:
        for size in map(len, WRITERS[form].write([page] * 20)):
            sent.append(size)
            held.append(tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes())
    finally:
        tracemalloc.stop()
    # The last piece of a Parquet file is its footer, which lists every row group.
    # Other threads allocate a little too, so growth is compared with what keeping the pieces would take.
    assert max(held[10:20]) - max(held[:5]) < sum(sent[5:20]) / 2
