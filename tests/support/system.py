"""Ports, waiting, and programs that a machine may lack."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, timeout=60):
    """Poll until `condition()` is truthy, and return its value. The timeout only ends a hang."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return value


def unavailable(reason):
    """Skip on a developer's machine; fail in CI, where a skip would hide missing coverage."""
    if os.environ.get("CI"):
        pytest.fail(f"{reason} CI may not skip these tests.", pytrace=False)
    pytest.skip(reason)


def find_program(name):
    # Debian keeps servers off an ordinary user's PATH.
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return found or unavailable(f"The program {name} is missing, so what needs it was not tested.")


def wait_for_port(process, port):
    def listens():
        assert process.poll() is None, f"{process.args[0]} did not start; its reason is on standard error."
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listens, f"{process.args[0]} to listen")
