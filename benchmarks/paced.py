"""Open-loop load: requests fall due at a fixed rate, whether or not the server keeps up."""

import asyncio
import math
import re
from itertools import cycle, islice
from time import perf_counter

import httpx
import uvloop

from benchmarks.contenders import Contender
from benchmarks.load import TIMEOUT_SECONDS, BenchmarkError, on_the_wire
from benchmarks.workload import Request


def latencies(contender: Contender, rate: float, seconds: int) -> list[float]:
    """Seconds from when each request was due, so that waiting for a free connection counts."""
    requests = [each.filled() for each in islice(cycle(contender.requests), max(1, round(rate * seconds)))]
    run = _run(contender.client, requests, contender.shape.connections, rate)
    return [taken for taken, _ in uvloop.run(asyncio.wait_for(run, seconds + TIMEOUT_SECONDS))]


def replies(client: httpx.Client, requests: list[Request], connections: int) -> list[bytes]:
    """Sends each request once, as fast as the server takes them."""
    return [body for _, body in uvloop.run(_run(client, requests, connections, math.inf))]


async def _run(
    client: httpx.Client, requests: list[Request], connections: int, rate: float
) -> list[tuple[float, bytes]]:
    wire = [on_the_wire(client, request) for request in requests]
    address = client.base_url.host, client.base_url.port
    streams = [await asyncio.open_connection(*address) for _ in range(connections)]
    schedule, start, taken = enumerate(wire), perf_counter(), []

    async def send(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        for number, request in schedule:
            due = start + number / rate
            while (early := due - perf_counter()) > 0:
                # The loop's timers count whole milliseconds. Less would spin, and starve the server.
                await asyncio.sleep(max(early, 0.001))
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: *(\d+)", head)
            if not head.startswith(b"HTTP/1.1 200") or not length:
                raise BenchmarkError(f"A paced request got {head.decode()}")
            body = await reader.readexactly(int(length[1]))
            taken.append((perf_counter() - due, body))
        writer.close()

    await asyncio.gather(*(send(*stream) for stream in streams))
    return taken
