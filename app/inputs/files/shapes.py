"""The shapes that tools give to one row's outputs, turned into the forms that JSON requests have."""

from typing import Any

from app.inputs.files import names

_ROLES = dict.fromkeys(names.ENTRY_CLASS, "label") | dict.fromkeys(names.ENTRY_NUMBER, "score")


def unwrapped(value: Any, width: int) -> Any:
    """A value that has none of these shapes stays as it is. `width` is the number of classes, or 0."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list | int | float):
        value = value[0]  # A batch of one row, or a row of one number.
    if isinstance(value, dict):
        return _vector(value, width) if isinstance(value.get("values"), list) else _parallel_lists(value)
    if (
        isinstance(value, list)
        and value
        and isinstance(value[0], dict)
        and value[0].keys() != {"label", "score"}
    ):
        return [_entry(entry) for entry in value]
    return value


def _paired(classes: Any, numbers: Any) -> list[dict[str, Any]]:
    if not (isinstance(classes, list) and isinstance(numbers, list) and len(classes) == len(numbers)):
        raise ValueError("must be a list with one number for each of the classes that its row lists")
    return [{"label": name, "score": number} for name, number in zip(classes, numbers, strict=True)]


def _vector(value: dict[str, Any], width: int) -> Any:
    """Spark's vectors: type 1 is dense, and type 0 gives only the entries that are not zero."""
    if value.get("type") != 0:
        return value["values"]
    indices, numbers = value.get("indices"), value["values"]
    if not width:
        return numbers
    is_listed = value.get("size") == width and isinstance(indices, list) and len(indices) == len(numbers)
    if not (is_listed and all(type(index) is int and 0 <= index < width for index in indices or ())):
        raise ValueError(f"is a sparse vector whose size and indices do not fit {width} classes")
    by_index = dict(zip(indices or (), numbers, strict=True))
    return [by_index.get(index, 0.0) for index in range(width)]


def _parallel_lists(value: dict[str, Any]) -> Any:
    """Such as a zero-shot pipeline's {"labels": [...], "scores": [...]}."""
    lists = [key for key, part in value.items() if isinstance(part, list)]
    classes = [key for key in lists if key.lower() in names.SURELY_ROW_CLASSES]
    numbers = [key for key in lists if key in names.ROW_NUMBERS]
    return _paired(value[classes[0]], value[numbers[0]]) if len(classes) == len(numbers) == 1 else value


def _entry(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    renamed = {_ROLES.get(key, key): part for key, part in entry.items()}
    return renamed if len(renamed) == len(entry) else entry
