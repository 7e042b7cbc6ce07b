"""What a server still holds of a request that it has answered."""

import json

from tests.support.api import outcomes_of
from tests.support.data import nine_residuals

BODY_BYTES = 40 << 20


def test_large_bodies_are_freed_without_the_collector(serve, database):
    server = serve(database, max_predict_bytes=2 * BODY_BYTES)
    predictor = server.api.deploy(nine_residuals())
    bodies = {
        "/v1/calibrations": nine_residuals(),
        f"{predictor.path}/predict": predictor.body(1),
        f"{predictor.path}/outcomes": {"outcomes": outcomes_of(predictor.predict(1), [1])},
    }
    # A connection that stays open lets go of each request when the next one comes.
    headers, peaks = {"Content-Type": "application/json", "Connection": "close"}, []
    for _ in range(5):
        for path, body in bodies.items():
            content = json.dumps(body).ljust(BODY_BYTES)
            server.api.client.post(path, content=content, headers=headers).raise_for_status()
        peaks.append(server.peak_memory())
    assert peaks[-1] - peaks[0] < 2.5 * BODY_BYTES
