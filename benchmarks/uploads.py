"""Large calibrations from files, against merely reading the file and writing its arrays with fsync.

Run it as `python -m benchmarks.uploads`. It needs curl, and Linux for the memory figures.
"""

import os
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.report import memory_mib
from tests.support.data import nine_pets, unique
from tests.support.database import Database
from tests.support.server import Server

SIZES = [(100_000, 10), (1_000_000, 10), (25_000, 1_000)]
ROUNDS = 3


def write_file(path: Path, rows: int, classes: int) -> None:
    random = np.random.default_rng(rows)
    probabilities = random.dirichlet(np.full(classes, 0.3), rows)
    labels = (probabilities.cumsum(axis=1) < random.random((rows, 1))).sum(axis=1).clip(max=classes - 1)
    if path.suffix == ".npz":
        np.savez(path, probabilities=probabilities, label=labels)
    else:
        columns = {f"p_{i}": column for i, column in enumerate(probabilities.T)}
        pq.write_table(pa.table(columns | {"label": labels}), path)


def copy_seconds(path: Path) -> float:
    start = time.perf_counter()
    arrays = np.load(path).values() if path.suffix == ".npz" else map(np.asarray, pq.read_table(path).columns)
    with path.with_suffix(".copy").open("wb") as copy:
        copy.writelines(arrays)
        copy.flush()
        os.fsync(copy.fileno())
    seconds = time.perf_counter() - start
    path.with_suffix(".copy").unlink()
    return seconds


def upload_seconds(server: Server, path: Path) -> float:
    fields = [f"file=@{path}", f"model_version={unique('model')}", "score=lac", "alpha=0.1"]
    command = ["curl", "-sf", "-H", f"Authorization: {server.api.client.headers['Authorization']}"]
    command += [*(word for field in fields for word in ("-F", field)), f"{server.url}/v1/calibrations"]
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def measure(folder: Path, path: Path, array_bytes: int) -> str:
    with Server(Database(f"sqlite:///{folder}/{unique('uploads')}.db")) as server:
        predictor = server.api.deploy(nine_pets())
        write_file(small := folder / f"small{path.suffix}", 100, 10)
        upload_seconds(server, small)
        idle = memory_mib(server.process.pid, "VmRSS")
        pairs = [(copy_seconds(path), upload_seconds(server, path)) for _ in range(ROUNDS)]
        peak = (memory_mib(server.process.pid, "VmHWM") - idle) * 2**20

        waits, upload = [], threading.Thread(target=upload_seconds, args=(server, path))
        upload.start()
        while upload.is_alive():
            start = time.perf_counter()
            predictor.one([0.5, 0.25, 0.25])
            waits.append(time.perf_counter() - start)
    copy, seconds = map(median, zip(*pairs, strict=True))
    return f"{seconds:.2f} | {seconds / copy:.1f} | {peak / array_bytes:.1f} | {1000 * max(waits):.0f}"


def main() -> None:
    print("| File | Seconds | × read and write | Peak memory, × the arrays | Slowest prediction, ms |")
    print("|---|--:|--:|--:|--:|")
    for rows, classes in SIZES:
        for ending in ("npz", "parquet"):
            with tempfile.TemporaryDirectory() as name:
                write_file(path := Path(name, f"examples.{ending}"), rows, classes)
                figures = measure(Path(name), path, 8 * rows * (classes + 1))
            print(f"| {rows:,} × {classes:,} .{ending} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
