"""Open-loop load: requests fall due at a fixed rate, whether or not the server keeps up."""

import asyncio
import re
from itertools import cycle
from time import perf_counter

import uvloop

from benchmarks.contenders import Contender
from benchmarks.load import TIMEOUT_SECONDS, BenchmarkError, on_the_wire


def latencies(contender: Contender, rate: float, seconds: int) -> list[float]:
    """Seconds from when each request was due, so that waiting for a free connection counts."""
    return uvloop.run(asyncio.wait_for(_run(contender, rate, seconds), seconds + TIMEOUT_SECONDS))


async def _run(contender: Contender, rate: float, seconds: int) -> list[float]:
    client, templates = contender.client, cycle(contender.requests)
    wire = [on_the_wire(client, next(templates).filled()) for _ in range(max(1, round(rate * seconds)))]
    address = client.base_url.host, client.base_url.port
    streams = [await asyncio.open_connection(*address) for _ in range(contender.shape.connections)]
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
            await reader.readexactly(int(length[1]))
            taken.append(perf_counter() - due)
        writer.close()

    await asyncio.gather(*(send(*stream) for stream in streams))
    return taken
