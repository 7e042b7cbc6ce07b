"""`coverset-client score`."""

import csv
import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from coverset_client.cli import sources
from coverset_client.cli.journal import Journal
from tests.support.data import nine_pets, nine_residuals
from tests.support.keys import new_key
from tests.support.kinds import KINDS, deploy_kind
from tests.support.system import wait_until

ROWS = [f"r{i},{i}.5" for i in range(25)]
ENDS = [(f"r{i}", i + 8.5) for i in range(25)]


@pytest.fixture
def predictor(tight, monkeypatch):
    """Blocks of ten rows, which the service's limit halves again; and a file that is read in tiny steps."""
    monkeypatch.setattr(sources, "MOST_ITEMS", 10)
    monkeypatch.setattr(sources, "READ_BYTES", 7)
    return tight.api.deploy(nine_residuals())


@pytest.fixture
def score(command, tight, predictor):
    def run(*options, source="in.csv", target="out.parquet", **more):
        arguments = predictor.name, source, target, "--model-version", predictor.model, "--retry-for", 0
        return command(tight, "score", *arguments, *options, **more)

    return run


def write(*rows, header="id,prediction"):
    Path("in.csv").write_text("\n".join([header, *rows]))


def answered_once(predictor):
    """Gives each row's id and upper end, once the file and the records are seen to agree."""
    rows = pq.read_table("out.parquet").to_pylist()
    assert [row["id"] for row in rows] == [record["id"] for record in predictor.records()][::-1]
    assert not [*Path().glob(".*")]
    return [(row["item_id"], row["upper"]) for row in rows]


CLEAN = "\n".join(["id,prediction", *ROWS])
SAVED = {
    "clean": CLEAN.encode(),
    "Windows, with a mark": ("\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n").encode(),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "UTF-16 and tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "European": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "a title and blank rows": ('Café "Monday"\n\n' + CLEAN.replace("\n", "\n\n,\n") + "\n,\n" * 30).encode(
        "cp1252"
    ),
    "quotes": "\n".join(
        [
            "id,prediction,note",
            *(row + (',"a\n""b"",\n"', ',5" disk')[i % 3 == 0] for i, row in enumerate(ROWS)),
        ]
    ).encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", ["in.csv", "in.CSV.gz"])
def test_a_file_as_people_save_it_gives_the_same_answers(score, predictor, saved, name):
    Path(name).write_bytes(gzip.compress(SAVED[saved]) if name.endswith("gz") else SAVED[saved])
    assert score(source=name) == (0, "Rows answered and recorded: 25. The answers are in out.parquet.\n")
    assert answered_once(predictor) == ENDS


@pytest.mark.parametrize("kind", KINDS)
def test_parquet_of_every_kind_becomes_parquet_or_csv(command, tight, kind):
    predictor, items = deploy_kind(tight.api, kind)
    pq.write_table(pa.Table.from_pylist(items), "in.parquet", row_group_size=11)
    for target in ("out.parquet", "out.csv"):
        assert (
            command(tight, "score", predictor.name, "in.parquet", target, "--model-version", predictor.model)[
                0
            ]
            == 0
        )
    with Path("out.csv").open() as file:
        rows = [*pq.read_table("out.parquet").to_pylist(), *csv.DictReader(file)]
    fields = ("id", "item_id", "action", "revision")
    assert [[str(row[f]) for f in fields] for row in rows] == [
        [str(record[f]) for f in fields] for record in predictor.records()[::-1]
    ]


def test_text_stays_text_in_a_spreadsheet(command, tight):
    predictor = tight.api.deploy(nine_pets(["=cat", "dog", "fox"]))
    Path("in.csv").write_bytes("ticket,p_=cat,p_dog,p_fox\n=1+1,1,0,0\n'é,0,1,0\n".encode("cp1252"))
    options = "--model-version", predictor.model, "--columns", '{"id": "ticket"}', "--p-values"
    assert command(tight, "score", predictor.name, "in.csv", "out.csv", *options)[0] == 0
    with Path("out.csv").open() as file:
        rows = [(row["item_id"], row["set"], row["p_values"]) for row in csv.DictReader(file)]
    assert rows == [("'=1+1", '["=cat"]', "[1.0,0.1,0.1]"), ("''é", '["dog"]', "[0.1,1.0,0.1]")]


@pytest.mark.parametrize("bad", [0, 7, 9, 16, 24])
def test_a_bad_row_is_named_by_its_line_and_the_run_resumes_once_it_is_mended(score, predictor, bad):
    write(*ROWS[:bad], "x,n/a", *ROWS[bad + 1 :], header="Title\n\nid,prediction")
    status, said = score()
    assert (status, f"in.csv, line {bad + 4}, column 'prediction'" in said) == (1, True), said
    assert not Path("out.parquet").exists()
    write(*ROWS, header="Title\n\nid,prediction")
    assert score()[0] == 0
    assert answered_once(predictor) == ENDS
    assert "--overwrite" in score()[1]
    assert (score("--overwrite")[0], len(predictor.records())) == (0, 50)


def test_the_first_decimal_mark_holds_for_the_whole_file(score, predictor):
    write(*["a;1,5"] * 12, *["b;1"] * 8, "c;1.234", header="id;prediction")
    assert "line 22, column 'prediction': '1.234' is not a number with the decimal mark ','" in score()[1]
    write(*["a;1.5"] * 12, *["b;1"] * 8, "c;1.234", header="id;prediction")
    assert score("--overwrite")[0] == 0
    write("c;1.234", header="id;prediction")
    assert "Send --decimal . for decimals" in score("--overwrite")[1]


def test_a_bad_row_of_parquet_is_named_too(score):
    pq.write_table(pa.table({"prediction": [1.0] * 17 + [None]}), "in.parquet")
    assert "in.parquet, row 18, column 'prediction'" in score(source="in.parquet")[1]


@pytest.mark.parametrize("blank", [4, 9, 10])
def test_a_blank_line_in_a_single_column_never_shifts_the_answers(score, blank):
    write(*["1"] * blank, "", *["1"] * 12, header="prediction")
    assert f"line {blank + 2}" in score()[1]


def test_a_run_does_not_resume_with_other_rows_or_options(score, predictor):
    write(*ROWS[:22], "x,")
    score()
    assert "unfinished run" in score("--p-values")[1]
    for rows in (["other,1", *ROWS[1:]], ROWS[:9]):
        write(*rows)
        assert "has changed where its rows are already recorded" in score()[1]
    assert len(predictor.records()) == 19


def test_a_block_whose_answers_were_lost_is_fetched_again_while_that_is_safe(
    score, tight, predictor, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    write(*ROWS)
    with monkeypatch.context() as patched:
        patched.setattr(Journal, "keep", interrupt)
        assert score()[0] == 130
    assert "--resend" in score(key=new_key(tight.api, "predict")["secret"])[1]
    os.utime(".out.parquet.partial/sending.json", (0, 0))
    assert "--resend" in score()[1]
    assert score("--resend")[0] == 0
    assert answered_once(predictor) == ENDS


@pytest.mark.parametrize(
    ("content", "files", "said"),
    [
        (b"", {}, "has no rows"),
        (b"id,prediction\n", {}, "has no rows"),
        (b"id,guess\na,1\n", {}, "prediction"),
        (b'id,prediction\n"a,1\n', {}, "quote"),
        (b"PAR1", {"source": "in.parquet"}, "not valid Parquet"),
        (b"1", {"source": "in.csv.gz"}, "not valid text"),
        (b"1", {"source": "in.xlsx"}, "must end in .parquet"),
        (b"1", {"target": "out.txt"}, "must end in .parquet"),
        (b"1", {"target": "nowhere/out.csv"}, "a folder that exists"),
        (b"1", {"target": "in.csv"}, "would replace"),
        (CLEAN.encode(), {"key": "wrong"}, "key"),
    ],
)
def test_a_run_that_cannot_start_leaves_nothing(score, predictor, content, files, said):
    (source := Path(files.get("source", "in.csv"))).write_bytes(content)
    status, printed = score(**files)
    assert (status, said in printed, [*Path().iterdir()], predictor.records()) == (1, True, [source], []), (
        printed
    )


def test_a_killed_command_and_a_killed_server_record_no_row_twice(serve, database, tmp_path):
    server, rows = serve(database), np.arange(300_000)
    predictor = server.api.deploy(nine_residuals())
    pq.write_table(pa.table({"id": rows, "prediction": rows}), tmp_path / "in.parquet")
    program = [
        Path(sys.executable).with_name("coverset-client"),
        "score",
        predictor.name,
        "in.parquet",
        "out.parquet",
    ]
    program += ["--model-version", predictor.model, "--retry-for", "120"]
    options = {"cwd": tmp_path, "env": {"COVERSET_URL": server.url, "COVERSET_KEY": server.admin_key}}
    with subprocess.Popen(program, **options) as first:
        wait_until((tmp_path / ".out.parquet.partial/2.arrow").exists, "two blocks")
        server.kill()
        server.start()
        wait_until((tmp_path / ".out.parquet.partial/9.arrow").exists, "nine blocks")
        first.kill()
    assert not (tmp_path / "out.parquet").exists()
    subprocess.run(program, check=True, **options)
    found = pq.read_table(tmp_path / "out.parquet")
    assert found["upper"].to_pylist() == (rows + 8).tolist()
    assert predictor.report()["predictions"] == len(found["id"].unique()) == len(rows)
