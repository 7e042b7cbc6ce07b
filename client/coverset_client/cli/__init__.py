"""The command `coverset-client`."""

import argparse
import json
import logging
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from coverset_client.clients import Client
from coverset_client.errors import CoversetError, CoversetWarning, UnusableInput

INTERRUPTED = 130


def _score(client: Client, given: argparse.Namespace) -> None:
    if not find_spec("pyarrow"):
        raise UnusableInput("Scoring a file needs PyArrow. Run `pip install pyarrow`.")
    from coverset_client.cli.score import Scoring

    options = {"model_version": given.model_version, "columns": given.columns, "decimal": given.decimal}
    options["include"] = ["p_values"] * given.p_values
    Scoring(client, given.predictor, given.source, given.target, options).run(given.overwrite, given.resend)


def _apply(client: Client, given: argparse.Namespace) -> None:
    from coverset_client.cli.apply import apply

    apply(client, given.file, given.dry_run)


def _export(client: Client, given: argparse.Namespace) -> None:
    from coverset_client.cli.export import update

    update(client, given.to, given.predictor)


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        raise argparse.ArgumentTypeError("""must be JSON, such as '{"id": "ticket"}'""") from None


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    service = shared.add_argument_group("the service", "The key comes from COVERSET_KEY.")
    service.add_argument("--url", help="its address; by default COVERSET_URL")
    service.add_argument("--project", help="the operator's choice of project; by default COVERSET_PROJECT")
    service.add_argument(
        "--retry-for", type=float, default=30, metavar="SECONDS", help="how long to wait for it (30)"
    )
    parser = argparse.ArgumentParser("coverset-client", description="Batch jobs for a Coverset service.")
    parser.add_argument("--version", action="version", version=version("coverset-client"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: object, purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, parents=[shared], help=purpose, description=purpose)
        added.set_defaults(run=run)
        return added

    score = command("score", _score, "Answer every row of a file. Run it again to resume.")
    score.add_argument("predictor", metavar="PREDICTOR")
    score.add_argument("source", metavar="IN", type=Path, help="the model's outputs, as Parquet or CSV")
    score.add_argument("target", metavar="OUT", type=Path, help="the answers, as .parquet or .csv")
    score.add_argument("--model-version", required=True, metavar="V", help="the model that made the outputs")
    score.add_argument("--columns", type=_json, metavar="JSON", help='columns for fields: {"id": "ticket"}')
    score.add_argument("--decimal", choices=".,", metavar="MARK", help="a CSV's decimal mark, if in doubt")
    score.add_argument("--p-values", action="store_true", help="add each class's p-value")
    score.add_argument("--overwrite", action="store_true", help="start anew, and record every row again")
    score.add_argument("--resend", action="store_true", help="resume even if some rows may be recorded twice")

    apply = command("apply", _apply, "Make predictors match a YAML file, and print the difference.")
    apply.add_argument("file", metavar="FILE", type=Path)
    apply.add_argument("--dry-run", action="store_true", help="print the difference, and change nothing")

    export = command("export", _export, "Bring a folder of Parquet up to date with the recorded predictions.")
    export.add_argument("--to", required=True, metavar="DIR", type=Path)
    export.add_argument("--predictor", help="only this predictor's; by default all")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    given = _parser().parse_args(arguments)
    logging.basicConfig(format="%(message)s")
    try:
        with (
            Client(given.url, project=given.project, retry_for=given.retry_for) as client,
            warnings.catch_warnings(action="ignore", category=CoversetWarning),  # `apply` prints them itself.
        ):
            given.run(client, given)
    except (CoversetError, OSError, KeyboardInterrupt) as error:
        print(str(error) or "Interrupted.", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    return 0
