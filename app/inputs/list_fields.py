"""Lists in a form. A list comes as one field of JSON text, or as the same field once for each element."""

import re
from collections.abc import Sequence

import msgspec

LIST_FIELDS = ("classes", "include", "scores")

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,18})(\.0)?")
_BOOLEANS = ("true", "false", "True", "False")


def as_json(name: str, texts: Sequence[str]) -> str:
    """The list as JSON text, from every text that was sent under its name."""
    if len(texts) == 1 and (texts[0].lstrip().startswith("[") or texts[0].strip() == "null"):
        return texts[0]
    if name != "classes":
        elements = [text if text.lstrip().startswith(("{", '"')) else _quoted(text) for text in texts]
    elif all(_WHOLE.fullmatch(text) for text in texts) or all(text in _BOOLEANS for text in texts):
        # A form has no types, and classes are all of one type, so they decide it together.
        elements = [text.lower() for text in texts]
    else:
        elements = [_quoted(text) for text in texts]
    return f"[{','.join(elements)}]"


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()
