"""Rows saved as users save them, and sent as files."""

import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from tests.support.data import PETS
from tests.support.replies import ok, problem


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def npz(save=np.savez, **arrays):
    return written(lambda file: save(file, **arrays))


def npy(array):
    return written(lambda file: np.save(file, array))


def parquet(columns, **options):
    return written(lambda file: pyarrow.parquet.write_table(pa.table(columns), file, **options))


def arrow(columns, new=pa.ipc.new_file, rows_a_batch=None, **options):
    table = pa.table(columns)

    def write(file):
        with new(file, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(table, rows_a_batch)

    return written(write)


def workbook(rows, top=1, left=1, change=lambda book: None):
    book = openpyxl.Workbook()
    for row, values in enumerate(rows, top):
        for column, value in enumerate(values, left):
            cell = book.active.cell(row, column, str(value) if isinstance(value, list) else value)
            if isinstance(value, float):  # openpyxl would keep 16 digits, where Excel keeps 17.
                cell.value, cell.data_type = repr(value), "n"
    change(book)
    return written(book.save)


def sheet_of(table):
    return workbook([list(table), *table.astype(object).to_numpy().tolist()])


def archive(members, method=zipfile.ZIP_DEFLATED):
    def write(file):
        with zipfile.ZipFile(file, "w", method, compresslevel=1) as zipped:
            for name, content in members:
                zipped.writestr(name, content)

    return written(write)


def with_part(content, name, change):
    """The same archive, with one member changed."""
    with zipfile.ZipFile(io.BytesIO(content)) as zipped:
        members = {member: zipped.read(member) for member in zipped.namelist()}
    return archive((members | {name: change(members.get(name))}).items())


def json_lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def columns_of(rows):
    return {field: [row[field] for row in rows] for field in rows[0]}


def frame(rows, classes=PETS, prefix="p_"):
    """With one column for each class."""
    columns = columns_of(rows)
    if matrix := columns.pop("probabilities", None):
        columns |= {f"{prefix}{name}": [row[i] for row in matrix] for i, name in enumerate(classes)}
    return pd.DataFrame(columns)


WRITERS = {
    "a.csv": lambda rows, classes: frame(rows, classes).to_csv(index=False).encode(),
    "a.tsv": lambda rows, classes: frame(rows, classes).to_csv(sep="\t").encode(),
    "a.csv.gz": lambda rows, classes: gzip.compress(WRITERS["a.csv"](rows, classes), mtime=0),
    "a.jsonl": lambda rows, _: json_lines(rows),
    "a.jsonl.gz": lambda rows, _: gzip.compress(json_lines(rows), mtime=0),
    "a.json": lambda rows, _: json.dumps(rows, indent=2).encode(),
    "a.json.gz": lambda rows, _: gzip.compress(json.dumps(rows).encode(), mtime=0),
    "a.xlsx": lambda rows, classes: sheet_of(frame(rows, classes)),
    "a.feather": lambda rows, classes: written(frame(rows, classes).to_feather),
    "a.arrow": lambda rows, _: arrow(columns_of(rows), rows_a_batch=4),
    "a.arrows": lambda rows, _: arrow(columns_of(rows), pa.ipc.new_stream, compression="zstd"),
    "wide.parquet": lambda rows, classes: parquet(frame(rows, classes), row_group_size=4),
    "lists.parquet": lambda rows, _: parquet(columns_of(rows)),
    "a.npz": lambda rows, _: npz(**columns_of(rows)),
    "compressed.npz": lambda rows, _: npz(np.savez_compressed, **columns_of(rows)),
}


def saved(name, rows, classes=PETS):
    return WRITERS[name](rows, classes)


def send_form(api, path, name, content, fields):
    form = {key: value if isinstance(value, str) else json.dumps(value) for key, value in fields.items()}
    return api.client.post(path, data=form, files={"file": (name, content)})


def upload(api, body, name, content, **fields):
    """Calibrate from a file, with the other fields of a JSON body."""
    fields |= {key: value for key, value in body.items() if key != "examples"}
    return send_form(api, "/v1/calibrations", name, content, fields)


def predict_form(predictor, name, content, **fields):
    fields["model_version"] = predictor.model
    return send_form(predictor.api, f"{predictor.path}/predict", name, content, fields)


def predict_raw(predictor, name, content):
    media_type = {
        "csv": "text/csv",
        "tsv": "text/tab-separated-values",
        "jsonl": "application/x-ndjson",
        "parquet": "application/vnd.apache.parquet",
        "json": "application/x-json-rows",
        "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        "feather": "application/vnd.apache.arrow.file",
        "arrow": "application/vnd.apache.arrow.file",
        "arrows": "application/vnd.apache.arrow.stream",
        "npz": "application/x-npz",
        "npy": "application/x-npy",
    }[name.split(".")[1]]
    path = f"{predictor.path}/predict?model_version={predictor.model}"
    return predictor.api.send("POST", path, content, {"Content-Type": media_type})


def assert_as_json(api, body, name, content, **fields):
    """The digest covers every setting, number and text, so equal digests mean that nothing was misread."""
    from_file = ok(upload(api, body, name, content, **fields), 200, 201)
    assert from_file["digest"] == ok(api.try_calibrate(body), 200, 201)["digest"], name
    return from_file


def refused_at(response, line, column=None, **expected):
    body = problem(response, 422, **expected)
    assert (line, column) in [(error.get("line"), error.get("column")) for error in body["errors"]], body
    assert f"Line {body['errors'][0]['line']}" in body["detail"]
