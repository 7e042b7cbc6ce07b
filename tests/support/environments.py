"""The other Python environments that `make test` keeps inside its own."""

import sys
from pathlib import Path

from tests.support.system import unavailable


def program(environment, name):
    """The path of a program in the environment "lowest", "generator" or "model-servers"."""
    folder = Path(sys.prefix) / environment
    if not (folder / "installed").exists():
        unavailable(f"The environment {folder} is missing; `make test` makes it.")
    return folder / "bin" / name
