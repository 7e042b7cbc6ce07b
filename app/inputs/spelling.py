"""Matches the different spellings of one boolean or whole number.

Tables write the boolean true as `True` or `TRUE`, and the integer 1 as `1.0` once its column has held a NaN.
A value that has a type, as in JSON or Parquet, and a cell of a CSV may be matched by what they mean. A
string that has a type is only ever itself.
"""

import re
from collections.abc import Iterable
from functools import cached_property

from app.conformal.batch import Texts

# No leading zeros, since 007.0 is a code. A comma takes one zero only, since 1,000 is a thousand.
_WHOLE = re.compile(r"(0|-?[1-9]\d*)(\.0+|,0)?")
_SCIENTIFIC = re.compile(r"-?\d\.\d+[eE][-+]\d\d")  # As numpy.savetxt writes every number.


def text_of(value: object) -> str:
    """Spells a scalar as JSON does. Labels match by this text, which keeps 1, "01" and true apart."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def plain(name: str) -> str:
    """Normalises a name's case and spacing, which people vary."""
    return "_".join(name.casefold().replace("-", " ").split())


def _boolean(text: str) -> str | None:
    return text.lower() if text.lower() in ("true", "false") else None


def _whole(text: str) -> str | None:
    if _SCIENTIFIC.fullmatch(text):
        text = str(float(text))
    match = _WHOLE.fullmatch("0" if text == "-0.0" else text)
    return match[1] if match else None


def meaning(text: str) -> str:
    """Returns JSON's spelling of the boolean or whole number that a text means; other texts stay."""
    return _boolean(text) or _whole(text) or text


class Spellings:
    """The names of classes or groups, as a calibration has stored them."""

    def __init__(self, stored: Iterable[str] = ()) -> None:
        self._stored = set(stored)

    @cached_property
    def _by_meaning(self) -> dict[str, str]:
        return {meaning(text): text for text in sorted(self._stored, reverse=True)}

    def read(self, value: object) -> str:
        """Returns the stored name that matches by spelling or by meaning; if none does, the meaning."""
        text = text_of(value)
        if text in self._stored:
            return text
        return self._by_meaning.get(text := meaning(text), text)


def respell_column(texts: Texts) -> Texts:
    """Respells untyped texts if all are booleans, or all whole numbers. Beside 1.1, 1.0 may be a version."""
    distinct = {text for text in set(texts) if text is not None}
    if not (all(map(_boolean, distinct)) or all(map(_whole, distinct))):
        return texts
    respelt: dict[str | None, str] = {text: meaning(text) for text in distinct}
    return list(map(respelt.get, texts))
