"""Times the Python client, the Open Inference Protocol and `coverset-client score`.

Run it as `python -m benchmarks.clients`. It needs wrk, and Linux for the memory figures.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks import contenders, workload
from benchmarks.contenders import Contender, succeeded
from benchmarks.load import BenchmarkError
from benchmarks.methods import calibrated
from benchmarks.report import memory_mib
from benchmarks.shapes import HEADLINE, SHAPES, Shape
from benchmarks.workload import MODEL_VERSION, Floats, Request
from coverset_client import Client

ROUNDS = 3
SECONDS = 2
WRAPPER_ROWS = 1000
ONE = SHAPES[HEADLINE]


def rate(call: Callable[[], object]) -> float:
    start, count = time.perf_counter(), 0
    while (taken := time.perf_counter() - start) < SECONDS or not count:
        call()
        count += 1
    return count / taken


def row(name: str, items: int, own: Callable[[], float], theirs: Callable[[], float]) -> str:
    """Both functions give calls a second, and take turns."""
    rates = [(own(), theirs()) for _ in range(ROUNDS)]
    ratio = median(a / b for a, b in rates)
    return f"| {name} | {items * median(a for a, _ in rates):,.0f} | {ratio:.2f} |"


def client_of(coverset: Contender) -> Client:
    return Client(str(coverset.client.base_url), headers=coverset.client.headers, trust_env=False)


def time_client(coverset: Contender, wrapper: Contender, items: int) -> str:
    shape, outputs = coverset.shape, workload.draw(coverset.shape, min(items, 10_000), seed=1)[0]
    outputs, ids = np.resize(outputs, (items, shape.classes)), [f"item-{i}" for i in range(items)]
    client = client_of(coverset)

    def own() -> object:
        return client.predict(
            shape.predictor, model_version=MODEL_VERSION, probabilities=outputs, id=ids
        ).sets

    def theirs() -> None:
        for start in range(0, items, WRAPPER_ROWS):
            some = zip(
                ids[start : start + WRAPPER_ROWS], outputs[start : start + WRAPPER_ROWS].tolist(), strict=True
            )
            body = {"model_version": MODEL_VERSION, "items": [{"id": i, "probabilities": p} for i, p in some]}
            succeeded(wrapper.client.post(workload.PREDICT_PATH.format(shape), json=body)).json()

    if not np.array_equal(own(), calibrated("numpy", shape)(outputs)):
        raise BenchmarkError("The client's sets are not the NumPy peer's.")
    return row(
        f"`Client.predict`, {shape.classes:,} × {items:,}", items, lambda: rate(own), lambda: rate(theirs)
    )


def time_outcomes(coverset: Contender, items: int) -> str:
    """Each call labels the answers of one call of `predict`, which is timed too."""
    shape, (outputs, truth) = coverset.shape, workload.draw(coverset.shape, min(items, 10_000), seed=1)
    outputs = np.resize(outputs, (items, shape.classes))
    labels = np.resize(np.array(workload.class_names(shape))[truth], items)
    client, unlabelled = client_of(coverset), []

    def predict() -> None:
        answers = client.predict(shape.predictor, model_version=MODEL_VERSION, probabilities=outputs)
        unlabelled.append(answers.ids)

    def label_all() -> float:
        start, calls = time.perf_counter(), len(unlabelled)
        while unlabelled:
            reply = client.send_outcomes(shape.predictor, prediction_id=unlabelled.pop(), label=labels)
            if reply["recorded"] != items:
                raise BenchmarkError("Not every outcome was recorded.")
        return calls / (time.perf_counter() - start)

    rates = [(rate(predict), label_all()) for _ in range(ROUNDS)]
    ratio = median(b / a for a, b in rates)
    return f"| {items:,} | {items * median(b for _, b in rates):,.0f} | {ratio:.2f} |"


def inference(shape: Shape, outputs: Floats, is_binary: bool) -> Request:
    tensor = {"name": "probabilities", "shape": outputs.shape, "datatype": "FP32"}
    data = outputs.astype("<f4").tobytes() * is_binary
    tensor |= (
        {"parameters": {"binary_data_size": len(data)}} if is_binary else {"data": outputs.ravel().tolist()}
    )
    text = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": is_binary}}).encode()
    path = f"/v2/models/{shape.predictor}/versions/{MODEL_VERSION}/infer"
    return Request(path, {"Inference-Header-Content-Length": str(len(text))}, text + data)


def time_protocol(shape: Shape, is_binary: bool) -> str:
    with contenders.coverset(shape) as coverset, contenders.peer("numpy", shape) as wrapper:
        coverset.requests = [inference(shape, outputs, is_binary) for outputs in workload.batches(shape)]
        name = f"V2 in {'binary' if is_binary else 'JSON'}, {shape.classes:,} × {shape.items:,}"
        return row(name, shape.items, lambda: coverset.run(SECONDS).rate, lambda: wrapper.run(SECONDS).rate)


def time_command(folder: Path, rows: int, ending: str) -> str:
    outputs = np.random.default_rng(rows).dirichlet(np.full(ONE.classes, 0.1), rows)
    columns = {f"p_{name}": column for name, column in zip(workload.class_names(ONE), outputs.T, strict=True)}
    table = pa.table({"id": [os.urandom(16).hex() for _ in range(rows)], **columns})
    source, target = folder / f"in.{ending}", folder / f"out.{ending}"
    (pyarrow.csv.write_csv if ending == "csv" else pyarrow.parquet.write_table)(table, source)
    with contenders.coverset(ONE) as coverset:
        key = coverset.client.headers["Authorization"].split()[1]
        command = [Path(sys.executable).with_name("coverset-client"), "score", ONE.predictor, source, target]
        command += ["--model-version", MODEL_VERSION, "--url", str(coverset.client.base_url), "--overwrite"]
        start, peak = time.perf_counter(), 0.0
        with subprocess.Popen(command, env={"COVERSET_KEY": key}, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                with suppress(Exception):  # The process may end while it is looked at.
                    peak = max(peak, memory_mib(process.pid, "VmHWM"))
                time.sleep(0.05)
        if process.returncode:
            raise BenchmarkError("The command failed.")
        return f"| {rows:,} rows, {ending} | {time.perf_counter() - start:.1f} | {peak:.0f} |"


def main() -> None:
    print("| Interface, classes × items a call | Items/s | Ratio to the wrapper |\n|---|--:|--:|")
    for classes, sizes in ((10, (1, 1000, 200_000)), (1000, (1000,))):
        shape = replace(ONE, classes=classes)
        with contenders.coverset(shape) as coverset, contenders.peer("numpy", shape) as wrapper:
            for items in sizes:
                print(time_client(coverset, wrapper, items), flush=True)
    for shape in (
        ONE,
        replace(ONE, items=1000, connections=4),
        replace(ONE, classes=1000, items=100, connections=4),
    ):
        for is_binary in (False, True):
            print(time_protocol(shape, is_binary), flush=True)
    print("\n| Outcomes a call of `Client.send_outcomes` | Outcomes/s | Ratio to `predict` |\n|---|--:|--:|")
    with contenders.coverset(ONE) as coverset:
        for items in (1, 1000, 200_000):
            print(time_outcomes(coverset, items), flush=True)
    print("\n| `score`, 10 classes with ids | Seconds | Peak memory, MiB |\n|---|--:|--:|")
    for rows in (1_000_000, 4_000_000):
        for ending in ("parquet", "csv"):
            with tempfile.TemporaryDirectory() as folder:
                print(time_command(Path(folder), rows, ending), flush=True)


if __name__ == "__main__":
    main()
