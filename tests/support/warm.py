"""Runs `coverset` commands in forks of a process that has already imported the application.

A fork is a real process, with its own signals, limits, environment and exit status. It only skips the
imports, which take over a second. Forks share their hash seed and some of their memory.
"""

import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import chdir
from multiprocessing import forkserver
from pathlib import Path

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.support.preloaded"])


class Fork:
    """A running command, with the part of `subprocess.Popen`'s interface that tests use.

    It leads a session of its own, and appends its output to the files `stdout` and `stderr`.
    """

    def __init__(self, arguments, *, cwd, env, stdout, stderr):
        self.args = [os.fspath(argument) for argument in arguments]
        work = (self.args, Path(cwd or ".").resolve(), env, stdout, stderr)
        with chdir(Path(__file__).parents[2]):  # The warm process imports from the folder where it starts.
            forkserver.ensure_running()
        self._process = _context.Process(target=_run, args=work, daemon=True)
        self._process.start()
        self.pid = self._process.pid
        self.terminate, self.kill = self._process.terminate, self._process.kill

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode


def _run(arguments, cwd, env, stdout, stderr):
    from app.cli import main

    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    for path, stream in (stdout, sys.stdout), (stderr, sys.stderr):
        with path.open("ab") as file:
            os.dup2(file.fileno(), stream.fileno())
    main(arguments, prog_name="coverset")
