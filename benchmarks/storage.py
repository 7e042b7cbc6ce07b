# mypy: allow-untyped-calls
"""Bytes stored a prediction, with a UUID for its id and float64 probabilities."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from tests.support.data import classification
from tests.support.server import Server

CLASSES = 10
SIZE = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    "postgresql": "SELECT pg_database_size(current_database())",
}


def bytes_each(server: Server, requests: int, items: int) -> float:
    rng = np.random.default_rng(0)

    def outputs(count: int) -> list[dict[str, Any]]:
        return [
            {"id": str(uuid.uuid4()), "probabilities": p}
            for p in rng.dirichlet([0.3] * CLASSES, count).tolist()
        ]

    def size() -> int:
        server.api.get("/v1/predictions", item_id="none")  # Waits for the seals and the indexes.
        return int(server.database.execute(SIZE[server.database.kind])[0][0])

    examples = [output | {"label": int(np.argmax(output["probabilities"]))} for output in outputs(200)]
    predictor = server.api.deploy(classification(examples, list(range(CLASSES))))
    before = size()
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(lambda batch: len(predictor.predict(*batch)), (outputs(items) for _ in range(requests)))
        )
    return (size() - before) / (requests * items)
