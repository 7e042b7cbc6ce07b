"""The real `coverset` command, run as a process of its own.

Under pytest the process is a fork of a warm one wherever it can be, which saves its imports.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.api import Api
from tests.support.system import ROOT, free_port, wait_until
from tests.support.warm import Fork

ADMIN_KEY = "an-admin-key-for-the-tests-0123456789"
COMMAND = _OWN_COMMAND = (sys.executable, "-m", "app")
# The tests turn this on. The benchmarks leave it off, because they measure a process as users start it.
FORKING = False


def environment(checkout=ROOT, **settings):
    """This process's environment, with exactly these Coverset settings: `max_items=5`, say.

    `checkout` is the folder whose code runs.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("COVERSET_")}
    given = {f"COVERSET_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    return inherited | given | {"PYTHONPATH": str(checkout)}


def _can_fork(variables):
    """The warm process holds this checkout's code and this environment's libraries, and no others."""
    return FORKING and COMMAND is _OWN_COMMAND and variables["PYTHONPATH"] == str(ROOT)


def run_command(*arguments, cwd, **settings):
    """Run a `coverset` command to its end."""
    command, variables = [*COMMAND, *arguments], environment(**settings)
    if not _can_fork(variables):
        return subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=120)
    with tempfile.TemporaryDirectory(prefix="coverset-command-") as folder:
        stdout, stderr = Path(folder, "stdout"), Path(folder, "stderr")
        process = Fork(arguments, cwd=cwd, env=variables, stdout=stdout, stderr=stderr)
        try:
            status = process.wait(timeout=120)
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, status, stdout.read_text(), stderr.read_text())


class Server:
    """`coverset serve` on a free port. As a context manager, it serves inside the block.

    `client` is an httpx client that holds the key, `anonymous` one that holds none, and `api` wraps `client`.
    With no `database` the server uses its default one, in `directory`.
    A `cold` server is a new interpreter and never a fork. Ask for one to measure its memory.
    """

    def __init__(self, database=None, *, admin_key=ADMIN_KEY, workers=1, cold=False, **settings):
        self.database = database
        self.admin_key = admin_key
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None
        self._cold = cold or workers > 1  # Workers import everything anew, from their parent's main module.
        self._arguments = ["serve", "--port", str(self.port), "--workers", str(workers)]
        self._settings = {"database_url": database and database.url, "admin_key": admin_key, **settings}
        self._scratch = tempfile.TemporaryDirectory(prefix="coverset-server-")
        self.directory = Path(self._scratch.name)
        self._log = self.directory / "server.log"
        self.anonymous = self._client({})
        self.client = self._client({"Authorization": f"Bearer {admin_key}"} if admin_key else {})
        self.api = Api(self.client)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def launch(self):
        """Start the process without waiting for it, so that several can start at once."""
        variables = environment(**self._settings)
        if _can_fork(variables) and not self._cold:
            self._log.touch()
            self.process = Fork(
                self._arguments, cwd=self.directory, env=variables, stdout=self._log, stderr=self._log
            )
            return self
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*COMMAND, *self._arguments],
                cwd=self.directory,
                env=variables,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # So that kill() reaches the workers, and nothing else.
            )
        return self

    def wait_ready(self):
        wait_until(self._ready, "the server to be ready")
        return self

    def start(self):
        return self.launch().wait_ready()

    def kill(self):
        """SIGKILL to the server and its workers."""
        if self.process and self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()  # A fork that has only just begun has no session of its own yet.
            self.process.wait()

    def terminate(self):
        """SIGTERM; the exit code, once the server has finished."""
        self.process.terminate()
        return self.process.wait(timeout=60)

    def restart(self):
        """The second process is cold, so that it shares nothing with the first, not even a hash seed."""
        self.terminate()
        self._cold = True
        return self.start()

    def verify(self, *options):
        """`coverset verify --replay` must pass on this server's database."""
        done = run_command("verify", "--replay", *options, cwd=self.directory, **self._settings)
        assert done.returncode == 0, done.stdout + done.stderr

    def peak_memory(self):
        """The most bytes that the process has held. Linux only."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10

    def logs(self):
        return self._log.read_text(errors="replace")

    def close(self):
        self.kill()
        self.client.close()
        self.anonymous.close()
        self._scratch.cleanup()

    def _client(self, headers):
        # Idle connections are dropped well before uvicorn drops them, or a request could race its close.
        limits = httpx.Limits(max_connections=None, keepalive_expiry=1)
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=60, limits=limits, trust_env=False, verify=False
        )

    def _ready(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"the server exited with {self.process.returncode}:\n{self.logs()}")
        try:
            return self.anonymous.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False
