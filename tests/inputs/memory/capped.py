"""A server on which every request is held to the bound on memory."""

import re
import resource
from contextlib import contextmanager
from pathlib import Path

from tests.support.data import classification, nine_pets, nine_residuals
from tests.support.files import send_form

MB = 1_000_000
# Threads and libraries reserve memory that they never touch.
RESERVED = 500 * MB


def repeated(entry, size):
    """JSON entries, with commas between them, of about `size` bytes in all."""
    return (entry + b",") * (size // (len(entry) + 1)) + entry


def numbered(entry, size):
    """The same, for an entry such as b'"%d":0' that takes a number."""
    return b",".join(entry % i for i in range(size // (len(entry) + 5)))


class Capped:
    """It has the predictors `numbers`, `pets` and `tags` (multilabel), whose models have the same names."""

    def __init__(self, server):
        self.api, self._pid = server.api, server.process.pid
        self.api.deploy(nine_residuals(model_version="numbers"), "numbers").one({"prediction": 1, "id": "a"})
        self.api.deploy(nine_pets(model_version="pets"), "pets")
        tagged = [{"probabilities": [1, 0, 0], "label": ["cat"]}] * 9
        tags = self.api.deploy(classification(tagged, score="multilabel", model_version="tags"), "tags")
        tags.one({"probabilities": [1, 0, 0], "id": "a"})

    def _status(self, field):
        return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{self._pid}/status").read_text())[1]) << 10

    @contextmanager
    def bounded(self, data):
        """Memory may rise by 200 MB, plus ten times the data read. The client's timeout ends a hang."""
        allowed = 200 * MB + 10 * data
        cap = self._status("VmData") + allowed + RESERVED
        resource.prlimit(self._pid, resource.RLIMIT_DATA, (cap, resource.RLIM_INFINITY))
        Path(f"/proc/{self._pid}/clear_refs").write_text("5")  # Starts the peak afresh.
        before = self._status("VmRSS")
        yield
        assert self._status("VmHWM") - before <= allowed

    def post(self, path, body):
        with self.bounded(len(body)):
            return self.api.send("POST", path, body)

    def send_file(self, path, name, content, expanded=0, **fields):
        """`expanded` is what the file holds once it is expanded, where the limits permit that."""
        with self.bounded(max(len(content), expanded) + len(str(fields))):
            return send_form(self.api, path, name, content, fields)

    def predict(self, predictor, *file, **fields):
        return self.send_file(f"/v1/predictors/{predictor}/predict", *file, model_version=predictor, **fields)

    def calibrate(self, *file, score="absolute_residual", **fields):
        return self.send_file("/v1/calibrations", *file, model_version="m", score=score, alpha=0.1, **fields)
