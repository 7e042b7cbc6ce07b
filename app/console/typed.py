"""Reads numbers, lists and times as people type them. What could mean two things is refused."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from app.errors import invalid_field, quote
from app.inputs import documents
from app.storage.packing import to_json
from app.storage.windows import Window

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,.\s'])\d{3}(\1\d{3})*")


def amount(field: str, text: str, near: float | None = None) -> Decimal:
    """Reads a number with a decimal point or comma. `near` is a value that it is expected to resemble."""
    text = text.strip().replace("−", "-")
    if _GROUPED.fullmatch(text):
        text = re.sub(r"[\s']", "", text)
    if near is not None and text.count(".") == 1 and _GROUPED.fullmatch(text):
        whole = int(text.replace(".", ""))
        if abs(whole - near) < abs(float(text) - near):
            raise invalid_field(
                field, f"is {quote(text)}, whose point may mark thousands; type {whole}, or else {text}0"
            )
    if "," in text and _GROUPED.fullmatch(text):
        raise invalid_field(field, f"is {quote(text)}, whose comma may mark thousands or decimals; use none")
    if len(text) > 100 or not _NUMBER.fullmatch(text):
        raise invalid_field(field, f"must be a number, not {quote(text)}" if text else "is missing")
    return Decimal(text.replace(",", "."))


def share(field: str, text: str) -> Decimal:
    """Reads 0.1, 0,1 or 10%."""
    text = text.strip()
    return amount(field, text[:-1].replace(",", ".")) / 100 if text.endswith("%") else amount(field, text)


def shares(field: str, text: str) -> list[Decimal]:
    """Spaces or semicolons part them, and so does a comma that cannot be a decimal mark."""
    gaps = r"[;,\s]+" if "." in text else r"(?:,?\s|;)+"
    return [share(field, part) for part in re.split(gaps, re.sub(r"\s+%", "%", text)) if part]


def count(field: str, text: str) -> int:
    """Reads a whole number, in which a comma, a point or a space may mark thousands."""
    text = text.strip()
    digits = re.sub(r"[,.\s']", "", text) if _GROUPED.fullmatch(text) else text
    if not re.fullmatch(r"[0-9]{1,18}", digits):
        raise invalid_field(field, f"must be a whole number, not {quote(text)}" if text else "is missing")
    return int(digits)


def names(text: str) -> str:
    """Turns text such as `cat, dog` into a JSON list. Whole numbers stay numbers."""
    if text.startswith("["):
        return text
    listed = [name.strip() for name in text.split("," if "," in text else ";")]
    are_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in listed)
    return to_json([*map(int, listed)] if are_whole else listed)


def window(form: Mapping[str, str]) -> dict[str, str]:
    """Gives `since` and `until` from a date and an optional time each. A last day alone counts whole."""
    found = {}
    for end in ("since", "until"):
        day, time = form.get(end, "").strip(), form.get(f"{end}_time", "").strip()
        if time and not day:
            raise invalid_field(end, "has a time but no date")
        if time:
            if not re.match(r"\d\d?:\d\d", time):
                raise invalid_field(end, f"has the time {quote(time)}; write it as 13:00 or 13:00:30")
            found[end] = f"{day}T{'0' * (time[1:2] == ':')}{time}"
        elif day:
            found[end] = day
            with suppress(ValueError, OverflowError):
                found[end] = str(date.fromisoformat(day) + timedelta(days=end == "until"))
    checked: Any = documents.validate(Window, found)
    if len(found) == 2 and checked.since >= checked.until:
        raise invalid_field("until", "is not after the start, so nothing can lie between them; swap the two")
    return found
