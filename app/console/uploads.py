"""What every form with a file shares: showing its columns, and turning its fields into the API's."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from fastapi import Request, Response

from app.conformal.scores import SCORE_TYPES
from app.console import typed
from app.console.rendering import render
from app.errors import Refusal, invalid_field, quote
from app.inputs.files.formats import File
from app.inputs.files.preview import preview
from app.inputs.files.table import FileLimits
from app.inputs.request_body import RequestBody, Upload, parse_form
from app.inputs.sizes import SHORT_FIELDS
from app.settings import Settings
from app.storage.packing import to_json
from app.web.bodies import read_rows, work_on

# The forms offer the scores that have no required parameter.
SCORES = {
    name: score
    for name, score in SCORE_TYPES.items()
    if not any(parameter.is_required() for parameter in score.model_fields.values())
}
_READERS: dict[str, Callable[[str, str], Any]] = {
    **dict.fromkeys(("alpha", "confidence"), typed.share),
    **dict.fromkeys(("calibrate_on", "every", "delay"), typed.count),
}
_OWN = re.compile(r"predictor|step|headers|lowest|highest|(since|until)_time|(column|class)\..*")
# The API's advice is to write `columns` as JSON, where the form has lists to choose from.
_ADVICE = re.compile(r"(?<=[.;] )(?:(?![.;] ).)*?(?:columns=\{.*?\}+|`columns`).*?(?:\. |\.?$)")
_PER_UNIT = (
    'set per_unit to "sample" or "max"',
    "say under More options what to do with them. If this column names no person or case, set Unit to "
    '"Use no column"',
)


@dataclass
class _Translated(RequestBody):
    """A console's form, as the API's services read one."""

    fields: dict[str, str] = field(default_factory=dict)
    file: File | None = None

    def form(self) -> tuple[dict[str, str], File | None]:
        return self.fields, self.file


@dataclass
class FileForm:
    template: str
    fields: Collection[str]
    """The fields that the file's rows may have."""
    settings: Settings

    def page(
        self, request: Request, form: Mapping[str, str], error: Refusal | None = None, **values: Any
    ) -> Response:
        return render(request, self.template, error, form=form, scores=SCORES, **values)

    async def take(
        self, request: Request, work: Callable[[RequestBody, dict[str, str]], Response]
    ) -> Response:
        """Shows the file's columns if that is asked for. Otherwise `work` gets the request, and the form."""
        body = await read_rows(request, self.settings)
        return await work_on(request, body, lambda: self._take(request, body, work))

    def _take(
        self, request: Request, body: RequestBody, work: Callable[[RequestBody, dict[str, str]], Response]
    ) -> Response:
        shown: dict[str, str] = {}
        try:
            sent, file = body.form()
            texts = {name: text.strip() for name, text in sent.items() if text.strip()}
            # Escaping can make a text several times as long, so a huge one is not shown again.
            shown = {name: text for name, text in texts.items() if len(text) <= SHORT_FIELDS.value}
            if texts.get("step") != "columns":
                return work(_Translated(body.content_type, b"", {}, _for_the_api(texts), file), shown)
            if not isinstance(upload := parse_form({}, file)[1], Upload):
                raise invalid_field("file", "is missing; choose one first")
            limits = FileLimits(*map(self.settings.limit, ("max_file_bytes", "max_examples", "max_classes")))
            found = preview(upload, limits, self.fields)
            return self.page(request, _carried_over(shown, found.names), preview=found)
        except Refusal as refusal:
            return self.page(request, shown, _reworded(refusal))


def _for_the_api(texts: Mapping[str, str]) -> dict[str, str]:
    fields = {name: text for name, text in texts.items() if not _OWN.fullmatch(name)} | typed.window(texts)
    fields |= {name: to_json(read(name, fields[name])) for name, read in _READERS.items() if name in fields}
    fields |= {name: typed.names(fields[name]) for name in ("classes", "only") if name in fields}
    bounds = [float(typed.amount(end, texts[end])) if end in texts else None for end in ("lowest", "highest")]
    if bounds != [None, None]:
        fields["bounds"] = to_json(bounds)
    return fields | {"columns": to_json(mapping)} if (mapping := _chosen_columns(texts)) else fields


def _headers(texts: Mapping[str, str]) -> list[str]:
    """Columns come by position in `headers`, since a form may alter their names."""
    try:
        return msgspec.json.decode(texts.get("headers", "[]"), type=list[str])
    except msgspec.DecodeError:
        raise invalid_field("headers", "is not as the page gave it; choose the file again") from None


def _carried_over(texts: dict[str, str], names: list[str]) -> dict[str, Any]:
    """Moves the choices to a file that has the same columns in another order. Any other file starts anew."""
    if sorted(old := _headers(texts)) != sorted(names):
        return texts
    places = {name: str(place) for place, name in enumerate(names)}
    moved = {str(place): places[name] for place, name in enumerate(old)} if old != names else {}
    carried: dict[str, Any] = {"is_same_file": True}
    for name, text in texts.items():
        kind, _, rest = name.partition(".")
        carried[f"class.{moved.get(rest, rest)}" if kind == "class" else name] = (
            moved.get(text, text) if kind == "column" else text
        )
    return carried


def _chosen_columns(texts: Mapping[str, str]) -> dict[str, Any]:
    headers = _headers(texts)
    options: dict[str, Any] = {str(place): header for place, header in enumerate(headers)} | {"none": None}
    classes = [(name, header) for i, header in enumerate(headers) if (name := texts.get(f"class.{i}"))]
    options["each"], mapping = dict(classes), {}
    for name, choice in texts.items():
        if not name.startswith("column."):
            continue
        its_field = name.removeprefix("column.")
        if choice not in options:
            raise invalid_field(its_field, f"has no column {quote(choice)}; choose the file again")
        if choice == "each" and not len(classes) == len(options["each"]) > 0:
            raise invalid_field(its_field, "need a different class beside each of their columns")
        mapping[its_field] = options[choice]
    return mapping


def _reworded(refusal: Refusal) -> Refusal:
    def reword(message: str) -> str:
        plain, count = _ADVICE.subn("", message.replace(*_PER_UNIT))
        return f"{plain.rstrip('.; ')}. Choose the columns in the lists below the file." if count else message

    return refusal.changed(lambda fault: fault._replace(message=reword(fault.message)))
