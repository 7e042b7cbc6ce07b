"""The real nginx, set up by the recipe in docs/operations.md, with TLS on a free loopback port."""

import re
import ssl
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.system import ROOT, find_program, free_port, wait_for_port

MANUAL = (ROOT / "docs/operations.md").read_text()
PASSES, STRIPS = "Passes the sub-path on", "Strips the sub-path"
"""The manual's two ways to serve under a sub-path, by the names of their rows."""


@dataclass
class Proxy:
    origin: str
    root: str
    certificate: Path

    @property
    def url(self):
        return self.origin + self.root

    def client(self, headers=None):
        """Takes a path as one under the sub-path, and a whole URL as it is."""
        trusted = ssl.create_default_context(cafile=self.certificate)
        return httpx.Client(base_url=self.url, headers=headers, verify=trusted, trust_env=False, timeout=60)


@contextmanager
def nginx(server, root="", way=None):
    """A proxy in front of `server`. A sub-path needs a way: PASSES or STRIPS."""
    program = find_program("nginx")
    with ExitStack() as stack:
        home, port = (
            Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="coverset-nginx-"))),
            free_port(),
        )
        _make_certificate(home)
        changes = {
            "listen 443": f"listen 127.0.0.1:{port}",
            "127.0.0.1:8000;": f"127.0.0.1:{server.port};",
            "/etc/ssl": str(home),
        }
        (home / "nginx.conf").write_text(
            _whole_file(_recipe(changes | (_sub_path(root, way) if root else {})))
        )
        process = stack.enter_context(subprocess.Popen([program, "-p", home, "-c", home / "nginx.conf"]))
        stack.callback(process.terminate)
        wait_for_port(process, port)
        yield Proxy(f"https://127.0.0.1:{port}", root, home / "coverset.pem")


def _make_certificate(home):
    options = "-x509 -nodes -newkey rsa:2048 -subj /CN=coverset -addext subjectAltName=IP:127.0.0.1"
    files = "-keyout coverset.key -out coverset.pem"
    command = [find_program("openssl"), "req", *options.split(), *files.split()]
    subprocess.run(command, cwd=home, check=True, capture_output=True)


def _sub_path(root, way):
    location, target = re.search(rf"^\| {way} \| `(.+)` \| `(.+)` \|$", MANUAL, re.MULTILINE).groups()
    return {
        "location / ": f"location {location.replace('/coverset', root)} ",
        "proxy_pass http://coverset;": f"proxy_pass {target};",
    }


def _recipe(changes):
    (recipe,) = re.findall(r"^```nginx\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)
    for old, new in changes.items():
        assert old in recipe, f"The recipe no longer has {old!r}."
        recipe = recipe.replace(old, new)
    return recipe


def _whole_file(recipe):
    """One process in the foreground, which writes only to its own folder."""
    folders = "".join(
        f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    return (
        "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
        f"http {{ access_log off; {folders}\n{recipe}}}\n"
    )
