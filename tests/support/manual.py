"""Finds and runs the examples of a page of the manual."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

from tests.support.server import environment
from tests.support.system import unavailable

BLOCK = re.compile(
    r"^(?P<marker><!-- not run: [^\n]+ -->\n)?```(?P<language>\w*)\n(?P<code>.*?)^```\n"
    r"(?:\n```json\n(?P<output>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)


class Reader:
    """Someone who types a page's examples into one Python session and one shell."""

    def __init__(self, server):
        self.address = f"localhost:{server.port}"
        self.names = {"__name__": "__main__"}
        self.variables = environment(database_url=server.database.url)
        self.variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(self, block, place):
        code = block["code"].replace("localhost:8000", self.address)
        if block["language"] == "python":
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, place, "exec"), self.names)
            return printed.getvalue()
        return self._shell(code, place, curl_flags="" if block["output"] else "--fail")

    def check(self, block, place):
        """Runs a block, which must print what the page shows."""
        printed = self.run(block, place)
        if block["output"]:
            shown = json.loads(block["output"])
            assert abridged(json.loads(printed), shown) == shown, f"{place} printed {printed}"

    def _shell(self, code, place, curl_flags):
        if "curl" in code and not shutil.which("curl"):
            unavailable("The shell examples were not run: curl is missing.")
        script = f'curl() {{ command curl {curl_flags} "$@"; }}\nset -a\n{code}\nenv -0 > .variables'
        result = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            env=self.variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == 0, f"{place}\n{result.stdout}{result.stderr}"
        self.variables = dict(
            entry.split("=", 1) for entry in Path(".variables").read_text().split("\0")[:-1]
        )
        return result.stdout


def abridged(actual, shown):
    """`actual`, cut down wherever `shown` leaves something out."""
    if isinstance(shown, dict) and isinstance(actual, dict):
        return {name: abridged(actual[name], part) for name, part in shown.items() if name in actual}
    if isinstance(shown, list) and isinstance(actual, list) and len(shown) == len(actual):
        return list(map(abridged, actual, shown))
    if isinstance(shown, str) and isinstance(actual, str) and shown.endswith("…"):
        return actual[: len(shown) - 1] + "…"
    return actual
