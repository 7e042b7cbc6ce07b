"""`python -m tests.operations.storage` measures the storage table of docs/operations.md."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

import numpy as np

from tests.support.data import classification
from tests.support.database import Database
from tests.support.postgres import Postgres, find_binaries
from tests.support.server import Server

CLASSES = 10
SIZE = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    "postgresql": "SELECT pg_database_size(current_database())",
}


def bytes_each(server, requests, items):
    rng = np.random.default_rng(0)

    def outputs(count):
        return [
            {"id": str(uuid.uuid4()), "probabilities": p}
            for p in rng.dirichlet([0.3] * CLASSES, count).tolist()
        ]

    def size():
        server.api.get("/v1/audit/checkpoint")  # Waits for the seals and look-up rows.
        return server.database.execute(SIZE[server.database.kind])[0][0]

    examples = [output | {"label": int(np.argmax(output["probabilities"]))} for output in outputs(200)]
    predictor = server.api.deploy(classification(examples, list(range(CLASSES))))
    before = size()
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(lambda batch: len(predictor.predict(*batch)), (outputs(items) for _ in range(requests)))
        )
    return (size() - before) / (requests * items)


def main():
    with TemporaryDirectory() as folder, Postgres(find_binaries()) as cluster:
        for requests, items in ((5000, 1), (50, 1000)):
            for url in (f"sqlite:///{folder}/{items}.db", cluster.create_database()):
                with Server(Database(url)) as server:
                    megabytes = bytes_each(server, requests, items)
                print(f"{server.database.kind}, {items} a request: {megabytes:.0f} MB a million", flush=True)


if __name__ == "__main__":
    main()
