"""Long JSON text is mended and counted in steps, and a step may end anywhere."""

import json
import math

import msgspec
import pytest

from app.inputs import json_text

TEXTS = ["NaN", 'a"NaN', "\\", '\\"Infinity,', "\\\\", "\n,", "é"]


@pytest.mark.parametrize("step", range(9, 40))
def test_only_what_is_outside_strings_counts(monkeypatch, step):
    monkeypatch.setattr(json_text, "STEP_BYTES", step)
    numbers = {"NaN": math.inf, "Infinity": math.inf, "-Infinity": -math.inf}
    values = [value for text in TEXTS for value in (text, math.nan, text, math.inf, -math.inf)]
    text = json.dumps(values).encode()

    mended = json.loads(json_text.mended(b"\xef\xbb\xbf" + text), parse_constant=pytest.fail)
    assert mended == json.loads(text, parse_constant=numbers.get)
    assert sum(json_text.commas(msgspec.Raw(text))) == len(values) - 1
    assert json_text.mended(b'["none of the words"') is None
