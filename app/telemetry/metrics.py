"""The Prometheus metrics. Every label has a bounded number of values, whatever callers send."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from app.conformal.policy import CONDITIONS, Policy
from app.storage.tables import DEFAULT_PROJECT
from app.telemetry.logs import Finished

MAX_PREDICTORS = 1000
OTHERS = "(others)"
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_SIZES = [2**i for i in range(11)]


class Metrics:
    def __init__(self) -> None:
        own = CollectorRegistry()
        counter, histogram = partial(Counter, registry=own), partial(Histogram, registry=own)
        self._requests = counter("coverset_requests", "Requests.", ["method", "route", "status"])
        self._latency = histogram(
            "coverset_request_duration_seconds", "Time to answer.", ["method", "route"], buckets=_SECONDS
        )
        self._predictions = counter(
            "coverset_predictions", "Recorded predictions.", ["project", "predictor", "condition", "action"]
        )
        self._batch = histogram("coverset_batch_size", "Requests that shared a commit.", buckets=_SIZES)
        self._predictors: dict[str, set[str]] = defaultdict(set)
        # Finding a labelled series costs more than updating it.
        self._series = cache(lambda metric, *labels: metric.labels(*labels))

        # With several workers each keeps its counts in a file, and whichever is asked adds them up.
        self._registry = own
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]

    def requests(self, finished: Sequence[Finished]) -> None:
        durations = defaultdict(list)
        for request in finished:
            durations[request.method, request.route, request.status].append(request.ms)
        for (method, route, status), its_durations in durations.items():
            self._series(self._requests, method, route, status).inc(len(its_durations))
            observe = self._series(self._latency, method, route).observe
            for ms in its_durations:
                observe(ms / 1000)

    def commit(self, requests: int, answers: Iterable[tuple[str, str, Policy, bytes]]) -> None:
        """Counts a commit. Each answer is a project, a predictor, its policy, and each item's condition."""
        self._batch.observe(requests)
        for project, name, policy, conditions in answers:
            if len(named := self._predictors[project]) < MAX_PREDICTORS:
                named.add(name)
            label: Any = name if name in named else OTHERS
            for code, (condition, action) in enumerate(zip(CONDITIONS, policy.actions, strict=True)):
                if count := conditions.count(code):
                    self._series(self._predictions, project, label, condition, action).inc(count)

    def text(self, project: str) -> bytes:
        return generate_latest(_OneProject(self._registry, project))


def project_label(project: str) -> dict[str, str]:
    """The default project's series have no such label, so that a lone team never meets it."""
    return {} if project == DEFAULT_PROJECT else {"project": project}


class _OneProject(Collector):
    """Gives a project's own series. Those about the whole service go with the default project."""

    def __init__(self, registry: CollectorRegistry, project: str) -> None:
        self._registry, self._project = registry, project

    def collect(self) -> Iterator[Metric]:
        for family in self._registry.collect():
            family.samples = [
                s._replace(
                    labels={k: v for k, v in s.labels.items() if k != "project"}
                    | project_label(self._project)
                )
                for s in family.samples
                if s.labels.get("project", DEFAULT_PROJECT) == self._project
            ]
            if family.samples or self._project == DEFAULT_PROJECT:
                yield family
