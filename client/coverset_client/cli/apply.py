"""Makes predictors match a file. All changes are tried and printed before any is made."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from coverset_client.cli.manifest import Wanted, read_manifest
from coverset_client.clients import Client
from coverset_client.errors import NotFound, Refusal, UnusableInput
from coverset_client.records import Record, to_json

_COMPARED = ("calibration_id", "target", "fields", "adapt", "extra_alphas", "label_delay_seconds")


@dataclass
class _Plan:
    name: str
    etag: str = '"0"'
    """As it starts, it asks that the predictor does not exist yet."""
    publish: list[dict[str, Any]] = field(default_factory=list)
    retire: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


def apply(client: Client, file: Path, dry_run: bool) -> None:
    plans = [_plan(client, name, wanted, file) for name, wanted in read_manifest(file).items()]
    changing = [plan for plan in plans if plan.lines]
    for plan in changing:
        print(*plan.lines, sep="\n")
    for plan in () if dry_run else changing:
        _carry_out(client, plan)
    verb = "would change" if dry_run else "changed"
    print(f"Predictors: {len(changing):,} {verb}, {len(plans) - len(changing):,} unchanged.")


def _plan(client: Client, name: str, wanted: Wanted, file: Path) -> _Plan:
    plan, models, tasks, serving = _Plan(name), list[str](), set[str](), []
    try:
        now = client.predictor(name)
        plan.etag, serving = now.etag, now.models
    except NotFound as refusal:
        if refusal.code is None:
            raise
        if not wanted:
            raise UnusableInput(f"{file}: there is no predictor {name!r} to retire.") from None
    for fields in wanted:
        try:
            preview = client.publish(name, dry_run=True, **fields)
        except Refusal as refusal:
            raise UnusableInput(f"{file}, predictor {name!r}: {refusal.detail}") from refusal
        if preview.model_version in models:
            raise UnusableInput(
                f"{file}, predictor {name!r}: {preview.model_version!r} has two calibrations."
            )
        models.append(preview.model_version)
        if len(wanted) > 1:  # A dry run compares a model with those that are stored, and not with these.
            tasks.add(client.calibration(fields["calibration"]).task)
        if preview.adds_revision:
            plan.publish.append(fields)
            plan.lines += _difference(preview)
    if len(tasks) > 1:
        raise UnusableInput(
            f"{file}, predictor {name!r}: one name cannot serve {' and '.join(sorted(tasks))}."
        )
    plan.retire = [model for model in serving if model not in models]
    plan.lines += [
        f"- {name}, model {to_json(model)}: retired, so its callers get 410" for model in plan.retire
    ]
    return plan


def _difference(preview: Record) -> Iterator[str]:
    def settings(service: Record | None) -> dict[str, Any]:
        if service is None:
            return {}
        policy = {f"policy.{name}": value for name, value in {"spot_check": 0, **service.policy}.items()}
        found = {name: service[name] for name in _COMPARED} | policy
        if preview.recent_predictions:
            found[f"actions on the last {preview.recent_predictions:,} predictions"] = service.actions
        return found

    before, after = settings(preview.before), settings(preview.after)
    yield f"{'~' if before else '+'} {preview.name}, model {to_json(preview.model_version)}"
    for name, value in after.items():
        if not before:
            yield f"    {name}: {to_json(value)}"
        elif before[name] != value:
            yield f"    {name}: {to_json(before[name])} -> {to_json(value)}"
    for warning in preview.warnings:
        yield f"    Warning: {warning.message}"


def _carry_out(client: Client, plan: _Plan) -> None:
    """New models come first, so that the name always answers. A change by anyone else stops the run."""
    etag = plan.etag
    for fields in plan.publish:
        etag = client.publish(plan.name, if_match=etag, **fields).etag
    for model in plan.retire:
        client.retire(plan.name, model, if_match=etag)
        etag = client.predictor(plan.name).etag
