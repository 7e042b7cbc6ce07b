"""One run of wrk."""

import json
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks.workload import FRESH, Request

# wrk leaves slower replies out of its latencies, and the slowest peers need seconds.
TIMEOUT_SECONDS = 120


class BenchmarkError(Exception):
    """The figures would not mean what they claim."""


@contextmanager
def stop_on_error(place: str) -> Iterator[None]:
    try:
        yield
    except BenchmarkError as error:
        raise SystemExit(f"{place}: {error}") from error


@dataclass(frozen=True)
class Run:
    answered: int
    seconds: float
    p50_ms: float
    p99_ms: float
    # Time that the server needed after the run for work that it had put off.
    catch_up_seconds: float = 0

    @property
    def rate(self) -> float:
        return self.answered / (self.seconds + self.catch_up_seconds)


def run_wrk(client: httpx.Client, requests: list[Request], connections: int, seconds: int) -> Run:
    """Load the server that `client` talks to, with its credentials. Any failed request voids the run."""
    command = ["wrk", "--threads=1", f"--connections={connections}", f"--duration={seconds}"]
    command += [f"--timeout={TIMEOUT_SECONDS}", f"--script={Path(__file__).with_suffix('.lua')}"]
    # A new seed for each run, or a second run would repeat the first one's ids.
    command += [str(client.base_url), "--", str(secrets.randbits(48)), FRESH]
    with TemporaryDirectory() as folder:
        for index, request in enumerate(requests):
            file = Path(folder, f"{index}.http")
            file.write_bytes(on_the_wire(client, request))
            command.append(str(file))
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode or result.stderr:
        raise BenchmarkError(f"wrk failed: {result.stderr or result.stdout}")
    figures = json.loads(result.stdout.splitlines()[-1])
    refused, lost = figures.pop("refused"), figures.pop("lost")
    if refused or lost:
        raise BenchmarkError(f"{refused} replies had an error status and {lost} requests got no reply.")
    return Run(**figures)


def on_the_wire(client: httpx.Client, request: Request) -> bytes:
    headers = {"Host": client.base_url.netloc.decode(), "Content-Length": len(request.body)} | request.headers
    if key := client.headers.get("Authorization"):
        headers["Authorization"] = key
    lines = [f"POST {request.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + request.body
