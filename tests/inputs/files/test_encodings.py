"""A stray byte changes one character, and never the rest of the file."""

import codecs
import gzip

import pytest

from app.errors import Limit, Refusal
from app.inputs.files.text import as_utf8
from app.inputs.sizes import STEP_BYTES
from tests.support.data import regression
from tests.support.files import assert_as_json

GROUPS = ["Zürich", "café", "猫"]
TEXTS = {
    "a.csv": "prediction,label,group\n" + "".join(f"1,2,{group}\n" for group in GROUPS),
    "a.jsonl": "".join(f'{{"prediction": 1, "label": 2, "group": "{group}"}}\n' for group in GROUPS),
}


def decoded(data):
    return as_utf8(memoryview(data), Limit(1 << 30, "bytes")).decode()


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_a_stray_byte_in_utf8(api, name, mark):
    body = regression([{"prediction": 1, "label": 2, "group": group} for group in GROUPS])
    content = mark + TEXTS[name].encode().replace("é".encode(), b"\xe9")
    assert_as_json(api, body, name, content)
    assert_as_json(api, body, f"{name}.gz", gzip.compress(content))
    assert_as_json(api, body, f"{name}.gz", gzip.compress(TEXTS[name].encode("utf-16")))


@pytest.mark.parametrize("before", range(1, 9))
def test_the_end_of_a_step_cuts_no_character(before):
    filler = "a" * (STEP_BYTES - before)
    assert decoded(b"\xe9" + f"{filler}😀ü".encode() + b"\x80\xe9") == f"é{filler}😀ü€é"


def test_windows_1252_of_several_steps():
    text = "é à ü – ß €\n" * (STEP_BYTES // 4)
    assert decoded(text.encode("cp1252")) == text


@pytest.mark.parametrize(
    "data", [b"a\0b", b"a\x81b", b"\xe9 \x9d", "ab".encode("utf-16")[:-1], bytes(range(256))]
)
def test_what_is_not_text(data):
    with pytest.raises(Refusal, match="not text"):
        decoded(data)
