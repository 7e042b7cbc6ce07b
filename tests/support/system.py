"""Ports, waiting, and programs that a machine may lack."""

import os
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
