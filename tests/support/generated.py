"""A client that openapi-python-client generates from a running server's document."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

from tests.support.environments import program
from tests.support.system import ROOT

# Other tests import the real client, `coverset_client`, into the same process.
PACKAGE = "generated_client"
SETTINGS = ROOT / "docs/openapi-python-client.yml"


def generate(server, folder, *options):
    """Writes the package into `folder`, and returns the finished process."""
    document = folder / "openapi.json"
    document.write_bytes(server.anonymous.get("/openapi.json").content)
    command = [program("generator", "openapi-python-client"), "generate", "--path", document]
    command += ["--meta", "none", "--output-path", folder / PACKAGE, *options]
    # It tidies its code with ruff, and warns if there is none.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)


class GeneratedClient:
    """Calls operations by their ids, and notes which it has called. `PACKAGE` must be importable."""

    def __init__(self, server):
        package = importlib.import_module(PACKAGE)
        self.models = importlib.import_module(f"{PACKAGE}.models")
        self.called = set()
        self._file = importlib.import_module(f"{PACKAGE}.types").File
        self._folder = Path(package.__file__).parent
        self.http = package.AuthenticatedClient(
            server.url,
            token=server.admin_key,
            raise_on_unexpected_status=True,
            httpx_args={"trust_env": False},
        )

    def file(self, text):
        return self._file(text.encode(), "rows.csv")

    def respond(self, operation, *arguments, **options):
        """The whole response, whatever its status."""
        (source,) = self._folder.glob(f"api/*/{operation}.py")
        module = importlib.import_module(f"{PACKAGE}.api.{source.parent.name}.{operation}")
        self.called.add(operation)
        return module.sync_detailed(*arguments, client=self.http, **options)

    def __call__(self, operation, *arguments, **options):
        """The parsed body of a successful response."""
        response = self.respond(operation, *arguments, **options)
        assert response.status_code < 300, response.content
        return response.parsed
