"""`make run`: serve on the given port, and show the demo if this database has not seen it."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from pathlib import Path

import httpx

from app.demo.client import connect
from app.demo.models import DIGITS

HOST = "127.0.0.1"
COVERSET = str(Path(sys.executable).with_name("coverset"))


def require_free(port: str) -> None:
    """Checked first, or the demo could be sent to whatever already listens there."""
    try:
        socket.create_server((HOST, int(port))).close()
    except (ValueError, OverflowError):
        sys.exit(f"PORT must be a number up to 65535, not {port!r}.")
    except OSError as error:
        sys.exit(f"Port {port} is taken or not allowed ({os.strerror(error.errno)}). Try: make run PORT=8765")


def becomes_ready(server: subprocess.Popen, client: httpx.Client) -> bool:
    while server.poll() is None:
        try:
            if client.get("/readyz").is_success:
                return True
        except httpx.TransportError:
            pass
        time.sleep(0.1)
    return False


def welcome(server: subprocess.Popen, url: str) -> None:
    key = os.environ.get("COVERSET_ADMIN_KEY")
    with connect(url, key) as client:
        if not becomes_ready(server, client):
            return
        earlier = client.get("/v1/predictions", params={"predictor": DIGITS.name, "limit": 1})
    if not earlier.json().get("items"):
        print(flush=True)
        subprocess.run([COVERSET, "demo", "--url", url], check=False)
    print(f"\nCoverset is serving; the console is at {url}/ and Ctrl-C stops it.", flush=True)


def relay(log: Iterable[str]) -> None:
    """The server's routine JSON lines would bury the demo, so they show only if they were asked for."""
    everything = os.environ.get("COVERSET_LOG_REQUESTS")
    for line in log:
        if everything or '"level":"info"' not in line:
            print(line, end="", file=sys.stderr, flush=True)


def main(port: str) -> int:
    require_free(port)
    command = [COVERSET, "serve", "--host", HOST, "--port", port]
    server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace")
    log = threading.Thread(target=relay, args=[server.stderr])
    log.start()
    # Ctrl-C reaches the server too. SIGTERM on top of it changes nothing; a second SIGINT would cut
    # its shutdown short.
    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, lambda *_: server.terminate())
    try:
        welcome(server, f"http://localhost:{port}")
    except BaseException:
        server.terminate()
        raise
    finally:
        status = server.wait()
        log.join()
    return 0 if status in (-signal.SIGINT, -signal.SIGTERM, 128 + signal.SIGINT) else status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
