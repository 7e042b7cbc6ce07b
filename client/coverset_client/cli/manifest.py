"""Reads the YAML file that says what predictors should serve."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from coverset_client.errors import UnusableInput

Wanted = list[dict[str, Any]]
"""For each model that a predictor should serve, the keywords of `Client.publish`."""

# The API inherits what is left out. A file must mean the same whatever came before, so these are sent.
_DEFAULTS: dict[str, Any] = {"policy": {}, "adapt": False, "extra_alphas": []}
_OF_A_MODEL = ("calibration_id", *_DEFAULTS)


def read_manifest(file: Path) -> dict[str, Wanted]:
    try:
        with file.open("rb") as stream:
            document = YAML(typ="safe", pure=True).load(stream)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise UnusableInput(f"{file} is not valid YAML: {error}") from None
    predictors = _mapping(document, f"{file}", ("predictors",)).get("predictors")
    return {
        name: _predictor(described, f"{file}, predictor {name!r}")
        for name, described in _mapping(predictors, f"{file}, `predictors`").items()
    }


def _predictor(described: Any, place: str) -> Wanted:
    own = dict(_mapping(described, place, (*_OF_A_MODEL, "models", "label_delay_seconds", "retired")))
    delay, is_retired = own.pop("label_delay_seconds", None), own.pop("retired", False)
    if not isinstance(is_retired, bool):
        raise UnusableInput(f"{place}: `retired` must be true or false.")
    if is_retired:
        return []
    models = own.pop("models", [{}])
    if not (isinstance(models, list) and models):
        raise UnusableInput(
            f"{place}: `models` must list at least one. To serve none, write `retired: true`."
        )
    wanted = []
    for model in models:
        given = own | _mapping(model, f"{place}, `models`", _OF_A_MODEL)
        fields = _DEFAULTS | {name: value for name, value in given.items() if value is not None}
        if not isinstance(calibration := fields.pop("calibration_id", None), str):
            raise UnusableInput(f"{place}: each model needs a `calibration_id`, such as cal_0123.")
        wanted.append({"calibration": calibration, "label_delay_seconds": delay or 0, **fields})
    return wanted


def _mapping(value: Any, place: str, known: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UnusableInput(f"{place}: expected lines of the form `{next(iter(known), 'name')}: ...`.")
    for name in value:
        if not isinstance(name, str):
            raise UnusableInput(f"{place}: put the name {name} in quotes, or YAML does not read it as text.")
        if known and name not in known:
            raise UnusableInput(f"{place}: {name!r} is not a field here. These are: {', '.join(known)}.")
    return value
