"""Looking for what should have been erased, as someone with the database in their hands would."""

import subprocess
import sys
from pathlib import Path

import sqlalchemy as sa

_PRINT_FILE = "import shutil, sys; shutil.copyfileobj(open(sys.argv[1], 'rb'), sys.stdout.buffer)"


def _as_bytes(value):
    return bytes(value) if isinstance(value, bytes | memoryview) else str(value).encode()


def contents(database):
    """Every table's values, and under SQLite every file's bytes, by name."""
    found = {
        table: b"|".join(
            _as_bytes(value) for row in database.execute(f"SELECT * FROM {table}") for value in row
        )
        for table in sa.inspect(database.engine).get_table_names()
    }
    if database.kind == "sqlite":
        path = Path(database.engine.url.database)
        # Closing these files in this process would drop the locks of an application that runs in it.
        for file in path.parent.glob(f"{path.name}*"):
            found[file.name] = subprocess.run(
                [sys.executable, "-Sc", _PRINT_FILE, file], capture_output=True
            ).stdout
    return found


def traces_of(database, *values):
    """Each of these texts or bytes that is found, with its place."""
    return [(v, place) for place, held in contents(database).items() for v in values if _as_bytes(v) in held]
