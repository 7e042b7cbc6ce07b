"""A throwaway PostgreSQL cluster on a free loopback port."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from tests.support.system import free_port, wait_until


def find_binaries():
    """The folder that holds initdb and pg_ctl, or None. Debian keeps them off PATH."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(installed, key=lambda path: float(path.parts[-3]), default=None)
    return newest and newest.parent


def owner():
    """Arguments for subprocess.run that drop root, which PostgreSQL refuses to run as."""
    if os.geteuid() != 0:
        return {}
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


class Postgres:
    """A context manager: the cluster runs inside the block, and its files are gone after it."""

    def __init__(self, binaries):
        self.port = free_port()
        self._binaries = binaries
        self._owner = owner()
        # Not under pytest's folder, which only the user who runs the tests may enter.
        self._home = Path(tempfile.mkdtemp(prefix="coverset-postgres-"))
        self._data = self._home / "data"
        self.sockets = self._home

    def __enter__(self):
        self._hand_over(self._home)
        self._run("initdb", "--username=coverset", "--auth=trust", "--encoding=UTF8", "--no-locale", "-N")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._home)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories={self.sockets}"
        self._run("pg_ctl", "start", "--wait", "--log", self._home / "log", "--options", options)

    def stop(self, mode="immediate"):
        """`immediate` is a crash, with recovery at the next start; `fast` is an orderly shutdown."""
        if (self._data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def execute(self, statement):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def setting(self, name, value):
        """Changes a setting of the running server for as long as the block lasts."""
        try:
            self.execute(f"ALTER SYSTEM SET {name} = '{value}'")
            self._run("pg_ctl", "reload")
            wait_until(lambda: self.execute(f"SHOW {name}") == [(value,)], "the new setting")
            yield
        finally:
            self.execute(f"ALTER SYSTEM RESET {name}")
            self._run("pg_ctl", "reload")

    @contextmanager
    def paused(self, listener=True):
        """Sends SIGSTOP to every client's backend, and with `listener` to the process that makes new ones."""
        query = "SELECT pid FROM pg_stat_activity WHERE client_port IS NOT NULL AND pid <> pg_backend_pid()"
        pids = [pid for (pid,) in self.execute(query)]
        pids += [int((self._data / "postmaster.pid").read_text().split()[0])] * listener

        def send(number):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)

        send(signal.SIGSTOP)
        try:
            yield
        finally:
            send(signal.SIGCONT)

    def create_database(self, folder=None, options=""):
        """The URL of a new, empty database, whose tables lie in `folder` if one is given."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            if folder:
                self._hand_over(folder)
                connection.execute(f"CREATE TABLESPACE {name} LOCATION '{folder}'")
            connection.execute(
                f"CREATE DATABASE {name} {options}" + (f" TABLESPACE {name}" if folder else "")
            )
        return self._url(name)

    def _hand_over(self, folder):
        if self._owner:
            os.chown(folder, self._owner["user"], self._owner["group"])

    def _url(self, database):
        return f"postgresql://coverset@127.0.0.1:{self.port}/{database}"

    def _run(self, program, *arguments):
        command = [self._binaries / program, "--pgdata", self._data, *arguments]
        done = subprocess.run(command, cwd=self._home, capture_output=True, text=True, **self._owner)
        if done.returncode:
            log = self._home / "log"
            raise RuntimeError(f"{program} failed: {done.stderr}{log.read_text() if log.exists() else ''}")
