"""Text files as people save them give the calibration that JSON gives."""

import csv

import pytest

from tests.support.data import PETS, classification, nine_pets, nine_residuals, regression, with_column
from tests.support.files import assert_as_json, frame, json_lines, refused_at, saved, upload
from tests.support.replies import problem

IDS = ["café", "€5", 'say "a"', "a;b", "x y", "f", "g", "h", "i"]


def plain(table, **options):
    return table.to_csv(index=False, **options)


def spreadsheet(table):
    lines = plain(table.rename(columns={"label": " Label "}), sep=";", decimal=",").splitlines()
    return "\ufeff" + "\r\n".join(["Held-out pets;;;;", "", *lines[:4], ";;;;", "", *lines[4:], ";;;;", ""])


def as_r(table, **options):
    return table.rename(index=lambda i: str(i + 1)).to_csv(quoting=csv.QUOTE_NONNUMERIC, **options)


FORMS = {
    "pandas index": lambda t: t.to_csv(),
    "pandas index saved twice": lambda t: t.reset_index(names="Unnamed: 0").to_csv(),
    "spreadsheet": spreadsheet,
    "BOM": lambda t: plain(t).encode("utf-8-sig"),
    "UTF-16": lambda t: plain(t, sep="\t").encode("utf-16"),
    "UTF-16 big-endian": lambda t: f"\ufeff{plain(t)}".encode("utf-16-be"),
    "Windows-1252": lambda t: plain(t).encode("cp1252"),
    "CRLF": lambda t: plain(t, lineterminator="\r\n"),
    "CR": lambda t: plain(t, lineterminator="\r"),
    "no last line end": lambda t: plain(t).rstrip(),
    "semicolons and points": lambda t: plain(t, sep=";"),
    "quoted decimal commas": lambda t: plain(t, decimal=","),
    "all quoted": lambda t: plain(t, quoting=csv.QUOTE_ALL),
    "title": lambda t: f"Pets, held out, in May\n\n{plain(t)}",
    "blank rows": lambda t: plain(t).replace("\n", "\n\n  \n"),
    "capitals and spaces": lambda t: plain(t.rename(columns=lambda c: f" {c.upper().replace('_', ' ')} ")),
    "reversed columns": lambda t: plain(t.iloc[:, ::-1]),
    "write.csv": as_r,
    "write.csv2": lambda t: as_r(t, sep=";", decimal=","),
    "write.table": lambda t: as_r(t, sep="\t", index_label=False),
    "space after each comma": lambda t: plain(t).replace(",", ", "),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_of_saving(api, form):
    body = with_column(nine_pets(), "id", IDS)
    calibration = assert_as_json(api, body, "pets.CSV", FORMS[form](frame(body["examples"])))
    assert calibration["threshold"] == 0.5
    assert "ignored_columns" not in [warning["code"] for warning in calibration["warnings"]]


def test_what_looks_like_a_number_or_a_missing_value_stays_text(api):
    names = ["01", "1", "NA", "null", "1e3"]
    examples = [{"id": name, "label": name, "probabilities": [0.2] * 5} for name in names]
    calibration = assert_as_json(
        api, classification(examples, names), "a.csv", saved("a.csv", examples, names)
    )
    assert (calibration["n"], calibration["classes"]) == (5, names)


@pytest.mark.parametrize("prefix", ["p_", "prob_", "proba_", ""])
def test_names_of_class_columns(api, prefix):
    body = nine_pets()
    assert_as_json(api, body, "a.csv", plain(frame(body["examples"], prefix=prefix)))


def test_columns_name_the_classes_when_none_are_declared(api):
    body = nine_pets()
    text = plain(frame(body["examples"]).iloc[:, ::-1])
    del body["classes"]
    body["examples"] = [
        row | {"probabilities": dict(zip(PETS, row["probabilities"], strict=True))}
        for row in body["examples"]
    ]
    assert_as_json(api, body, "a.csv", text)
    assert_as_json(api, body, "a.jsonl", json_lines(body["examples"]))


@pytest.mark.parametrize(
    "cell", ["[{}, {}, {}]", "[{} {}\n {} ]", "{{{},{},{}}}", "{{'fox': {2}, 'cat': {0}, 'dog': {1}}}"]
)
def test_a_list_column_as_text(api, cell):
    body = nine_pets()
    rows = [f'{row["label"]},"{cell.format(*row["probabilities"])}"' for row in body["examples"]]
    assert_as_json(api, body, "a.csv", "\n".join(["label,probabilities", *rows]))


@pytest.mark.parametrize("mapped", [["a", "b", "c"], {"fox": "c", "dog": "b", "cat": "a"}])
def test_mapped_columns_win_and_the_rest_are_listed(api, mapped):
    body = nine_pets()
    table = frame(body["examples"], "abc", "").rename(columns={"label": "y_true"})
    text = plain(table.assign(label="fox", weight=2, note="x"))
    calibration = assert_as_json(
        api, body, "a.csv", text, columns={"label": "y_true", "probabilities": mapped}
    )
    (warning,) = [w for w in calibration["warnings"] if w["code"] == "ignored_columns"]
    assert "'label', 'weight', 'note'" in warning["message"]
    assert "y_true" not in warning["message"]


def test_a_missing_column_lists_those_found_and_shows_a_mapping(api):
    text = "price,prediction\n1,2\n"
    problem(
        upload(api, nine_residuals(), "a.csv", text),
        422,
        mentions=["'price', 'prediction'", 'columns={"label"'],
    )
    problem(
        upload(api, nine_residuals(), "a.csv", text, columns={"label": "truth"}),
        422,
        mentions=["truth", "price"],
    )
    problem(upload(api, nine_residuals(), "a.csv", text, columns={"lable": "price"}), 422, mentions=["lable"])


@pytest.mark.parametrize(
    ("text", "mark"), [('prediction,label\n"1,234",2\n', ","), ("prediction;label\n1.234;2\n", ".")]
)
def test_a_mark_that_may_part_thousands_is_not_guessed(api, text, mark):
    body = regression([{"prediction": 1.234, "label": 2}])
    refused_at(upload(api, body, "a.csv", text), 2, "prediction", mentions=["ambiguous", "decimal"])
    assert_as_json(api, body, "a.csv", text, decimal=mark)
    refused_at(upload(api, body, "a.csv", text, decimal=".,".replace(mark, "")), 2, "prediction")


def test_quotes_after_a_comma_and_a_space_are_not_part_of_the_text(api):
    body = regression([{"prediction": 1, "label": 2, "id": 'a "b"'}])
    assert_as_json(api, body, "a.csv", '"prediction", "label", "id"\n1, 2, "a ""b"""\n')


def test_a_group_may_be_called_total(api):
    body = with_column(nine_residuals(), "group", ["total"] * 9)
    assert_as_json(api, body, "a.csv", plain(frame(body["examples"]).iloc[:, ::-1]))


HEAD = "id,prediction,label\na,1,2\n"


@pytest.mark.parametrize(
    ("text", "line", "column", "cause"),
    [
        (HEAD + "b,,2\n", 3, "prediction", "empty"),
        (HEAD + "b,1\nc,1,2\n", 3, "label", "missing"),
        (HEAD + "b,1,2,3\n", 3, "label", "more cells"),
        ("label,prediction,label\n1,2,3\n", 1, "label", "more than once"),
        ("label,prediction,Label\n1,2,3\n", 1, "Label", "the same"),
        (HEAD + HEAD, 3, "prediction", "not a number"),
        (HEAD + "b,1,NA\n", 3, "label", "not a number"),
        (HEAD + "b,1,nan\n", 3, "label", "finite"),
        (HEAD + "b,1e999,1\n", 3, "prediction", "finite"),
        (HEAD + 'b,"1,234.5",1.5\n', 3, "prediction", "thousands"),
        (f'Title\n\n{HEAD}\n,,\n"b\nc",1,2\nd,1,x\n', 9, "label", "not a number"),
        (HEAD + "\nb,1,2\na,1,2\n", 5, "id", "'a'"),
        ('prediction,label,id\n1,2,a\n1,2,"b\n1,2,c\n', 3, None, "quote"),
        (HEAD + "b,1,2\nTotal,2,4\n", 4, None, "totals"),
        (HEAD + "b,1,2\nTotal,2,4\n,,\n", 4, None, "totals"),
        ("prediction,label,note\n1,2,a\n1,2,b\n2,4,Grand Total\n", 4, None, "totals"),
    ],
)
def test_a_fault_has_its_line_and_column(api, text, line, column, cause):
    body = nine_residuals()
    refused_at(upload(api, body, "a.csv", text), line, column, mentions=[cause])
    assert api.all("/v1/calibrations", model_version=body["model_version"]) == []


@pytest.mark.parametrize(
    ("row", "column"),
    [("cow,1,0,0", "label"), (",1,0,0", "label"), ("cat,1,x,0", "p_dog"), ("cat,1,1,1", None)],
)
def test_a_fault_of_a_classifier_has_its_place(api, row, column):
    refused_at(upload(api, nine_pets(), "a.csv", f"label,p_fox,p_dog,p_cat\ncat,0,0,1\n{row}\n"), 3, column)


def test_a_fault_in_a_later_block_has_its_place(api):
    text = "prediction,label\n\n" + "1,2\n" * 530_000 + "1,x\n"
    refused_at(upload(api, nine_residuals(), "a.csv", text), 530_003, "label")
    lines = b"\n" + json_lines([{"prediction": 1, "label": 2, "note": "x" * 1000}] * 2500)
    refused_at(upload(api, nine_residuals(), "a.jsonl", lines + b'{"prediction": 1}'), 2502, "label")
    refused_at(upload(api, nine_residuals(), "a.jsonl", lines + b'{"prediction": 1'), 2502)
