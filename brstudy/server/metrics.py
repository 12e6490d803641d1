"""`/metrics`: the service's status and its requests, for Prometheus."""

from collections.abc import Iterator
from typing import Any

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from brstudy.server.entries import Role

CONTENT_TYPE = prometheus.CONTENT_TYPE_PLAIN_0_0_4
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0)  # seconds
_COUNTERS = {
    "n_asked": ("rows_asked", "Rows that were asked"),
    "n_corrected": ("labels_corrected", "Corrections of labels"),
    "n_drifts": ("drifts", "Alarms on the errors"),
}
# These would fall when another model takes over, which Prometheus would count as a restart.
_CHAMPIONS_COUNTERS = {
    "n_learnt": ("labels_learnt", "Labels that came while their rows waited"),
    "n_expired": ("rows_expired", "Rows that gave way before their labels came"),
    "n_alarms": ("alarms", "Alarms that the champion has raised on its rows and answers"),
}
_GAUGES = {
    "n_waiting": ("rows_waiting", "Rows that wait for their labels"),
    "max_waiting": ("rows_waiting_limit", "The most rows that may wait"),
}


class Metrics(Collector):
    """`scores` are the names of the status's scores."""

    def __init__(self, scores: list[str]) -> None:
        self._scores = scores
        self._status: Any = None
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)
        self._requests = prometheus.Counter(
            "brstudy_requests", "Requests", ["path", "status"], registry=registry
        )
        self._seconds = prometheus.Histogram(
            "brstudy_request_seconds",
            "The time that a request took",
            ["path"],
            buckets=_BUCKETS,
            registry=registry,
        )

    def count(self, path: str, status: int, seconds: float) -> None:
        self._requests.labels(path, status).inc()
        self._seconds.labels(path).observe(seconds)

    def text(self, status: Any) -> bytes:
        self._status = status
        return prometheus.generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        status = self._status
        for field, (name, words) in _COUNTERS.items():
            yield CounterMetricFamily(f"brstudy_{name}", words, getattr(status, field))
        for field, (name, words) in _CHAMPIONS_COUNTERS.items():
            counter = CounterMetricFamily(f"brstudy_{name}", words, labels=["model"])
            counter.add_metric([str(status.model.number)], getattr(status, field))
            yield counter
        for field, (name, words) in _GAUGES.items():
            yield GaugeMetricFamily(f"brstudy_{name}", words, getattr(status, field))

        yield GaugeMetricFamily("brstudy_alarms_standing", "Alarms that stand", len(status.alarms))
        alarms = _gauge("alarm", "1 while this alarm stands", "of", "column", "kind")
        for alarm in status.alarms:
            alarms.add_metric([alarm.of, alarm.column, alarm.kind], 1)
        yield alarms

        scores = _gauge("score", "Over all labels, or the recent ones", "metric", "over")
        for name in self._scores:
            if getattr(status, name) is not None:
                scores.add_metric([name, "all"], getattr(status, name))
        for name, value in status.recent.items():
            if name != "n_scored":
                scores.add_metric([name, "recent"], value)
        yield scores
        yield from _of_models(status)


def _of_models(status: Any) -> Iterator[Metric]:
    models = _gauge("model_info", "1 unless it has failed", "role", "number", "learner", "digest")
    margins = _gauge("margin", "Positive if better than the champion", "role", "metric", "end")
    for role in Role:
        model = status.model if role == Role.CHAMPION else getattr(status, role)
        if model is None:
            continue
        has_failed = bool(getattr(model, "failure", None))
        models.add_metric([role, str(model.number), model.learner, model.digest], not has_failed)
        for name, margin in getattr(model, "margins", {}).items():
            for end in ("margin", "low", "high"):
                if getattr(margin, end) is not None:
                    margins.add_metric([role, name, end], getattr(margin, end))
    yield from (models, margins)


def _gauge(name: str, words: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"brstudy_{name}", words, labels=labels)
