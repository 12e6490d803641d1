"""Measures how much a learner's answers owe to each column, while its stream runs.

The run pauses at probes along the stream. Before it learns a probe's rows, the learner answers them
with one column at a time taken from a donor, which is a random earlier row. The rise in its loss is
that column's permutation importance (Breiman 2001).
"""

import json
import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np

from brstudy.errors import Diverged
from brstudy.features.pipeline import Pipeline
from brstudy.reasons.mixing import Mixer
from brstudy.reasons.shapley import usual_among
from brstudy.schema import LEAST_PROBABILITY, Array, Rows
from brstudy.tabular.encoder import Encoder

IMPORTANCE = "importance.json"  # the name of a run's file
FORMAT = 1
MOST_PROBES = 200
SHORTEST_PROBE, LONGEST_PROBE = 16, 256  # samples; the learner answers them all from one state
WARM_UP = 0.1  # of the stream, whose probes only collect donors
DONOR_SPAN = 0.2  # of the stream; older donors would bring values that a trend has left behind
DONORS_PER_PROBE = 8
LATE = 0.65  # of the stream; from here on, where a winner is scored, twice as many rows are tested
ANSWERS_PER_SAMPLE = 0.5  # the extra answers that a run can afford
LEAST_WORK = 1.7e7  # in the units of `Mixer.work`: even a short run can afford so much
FEWEST_TESTED = 100  # rows; with fewer, nothing is measured


@dataclass
class Importance:
    """The lists after the first have an entry for each probe."""

    columns: list[str]
    samples: list[int] = field(default_factory=list)  # its first one
    n_tested: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)  # what those rows stand for; 1 on average
    losses: list[float] = field(default_factory=list)  # the mean log loss, or squared error
    rises: list[list[float]] = field(default_factory=list)  # in that loss, for each column

    def as_file(self) -> bytes:
        return json.dumps({"format": FORMAT} | vars(self)).encode()

    @classmethod
    def from_file(cls, content: bytes) -> "Importance":
        fields = json.loads(content)
        del fields["format"]
        return cls(**fields)


class ColumnProbes:
    """`untimed` makes a context in which the run's stopwatch stands still."""

    def __init__(
        self,
        pipeline: Pipeline,
        encoder: Encoder,
        n_samples: int,
        untimed: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.mixer = Mixer(pipeline, encoder)
        self.importance = Importance([source.name for source in self.mixer.sources])
        self.n_samples = n_samples
        self.untimed = untimed
        self.rng = np.random.default_rng(0)
        n_rows = self._affordable_rows()
        self.measures = n_rows >= FEWEST_TESTED
        n_probes = max(min(MOST_PROBES, n_samples // SHORTEST_PROBE), 1)
        self.rows_per_probe = n_rows / (n_probes * (2 - LATE - WARM_UP))
        self.probes = self._placed(n_probes)
        self.donors: deque[Array] = deque(maxlen=math.ceil(DONOR_SPAN * n_probes))

    def pauses_before(self, stop: int) -> list[int]:
        return [at for probe in self.probes.items() for at in probe if at < stop]

    @contextmanager
    def watching(self, rows: Rows, labels: Array, start: int, has_learnt: bool) -> Iterator[None]:
        """Probe these rows while they run, if a probe begins at their first sample, `start`."""
        labelled = np.flatnonzero(self.mixer.pipeline.schema.target.is_known(labels))
        if start not in self.probes or not len(labelled):
            yield
            return
        del self.probes[start]
        is_due = self.measures and has_learnt and self.donors and start >= WARM_UP * self.n_samples
        chances = self._chances(labels[labelled], start) if is_due else np.zeros(len(labelled))
        is_tested = np.diff(np.floor(np.cumsum([self.rng.random(), *chances]))) > 0
        is_donor = self.rng.permutation(len(labelled)) < DONORS_PER_PROBE
        is_used = is_tested | is_donor
        used = labelled[is_used]
        number_terms = self.mixer.number_terms(rows.take(used))

        def probe(X: Array) -> None:
            """Use the rows that are made first, which are all unless they come in parts."""
            maker.on_made = None
            n = int(np.searchsorted(used, len(X)))
            tested, donors = is_tested[is_used][:n], is_donor[is_used][:n]
            if n == 0:
                return
            with self.untimed(), suppress(Diverged):
                split = self.mixer.split(X[used[:n]], number_terms[:n])
                if tested.any():
                    weights = 1 / (len(chances) * chances[is_used][:n][tested])
                    self._measure(start, split[tested], labels[used[:n][tested]], weights)
                if donors.any():
                    self.donors.append(split[donors])

        maker = self.mixer.pipeline.maker
        maker.on_made = probe
        try:
            yield
        finally:
            maker.on_made = None

    def usual_rows(self) -> Array | None:
        """Return the split rows that a saved model's explanations compare with."""
        return usual_among(np.concatenate(self.donors), self.mixer) if self.donors else None

    def _affordable_rows(self) -> float:
        if self.mixer.pipeline.learner.savable:
            n_answers = max(ANSWERS_PER_SAMPLE * self.n_samples, LEAST_WORK / self.mixer.work)
        else:  # its speed is unknown, so only the length of its own run is a measure
            n_answers = 2 * self.n_samples
        return n_answers / (len(self.mixer.sources) + 1)

    def _placed(self, n_probes: int) -> dict[int, int]:
        """Return each probe's end by its start. Regular starts might all fall on one hour."""
        edges = np.linspace(0, self.n_samples, n_probes + 1).astype(int)
        lengths = np.minimum(np.diff(edges), LONGEST_PROBE)
        starts = self.rng.integers(edges[:-1], edges[1:] - lengths, endpoint=True)
        return dict(zip(starts.tolist(), (starts + lengths).tolist(), strict=True))

    def _chances(self, labels: Array, start: int) -> Array:
        """Return each row's chance to be tested. A rare class, which weighs most, gets more."""
        n_rows = self.rows_per_probe * (2 if start >= LATE * self.n_samples else 1)
        weights: Array = np.ones(len(labels))
        if not self.mixer.pipeline.schema.is_quantity:
            weights = np.bincount(labels)[labels] ** -0.5
        return np.asarray(np.minimum(n_rows * weights / weights.sum(), 1))

    def _measure(self, start: int, split: Array, labels: Array, weights: Array) -> None:
        mixer = self.mixer
        n_sources = len(mixer.sources)
        pool = np.concatenate(self.donors)
        is_swapped = np.eye(n_sources + 1, n_sources, -1, bool)  # the first mix is the row itself
        donors = pool[self.rng.integers(len(pool), size=len(split))]
        pairs = zip(split, donors, strict=True)
        X = np.stack([mixer.mixed(own, donor, is_swapped, mixer.owners) for own, donor in pairs])
        is_new = np.any(X[:, :1] != X, axis=2)
        is_new[:, 0] = True
        losses = np.zeros(is_new.shape)
        losses[is_new] = self._losses(mixer.answers(X[is_new]), labels.repeat(is_new.sum(axis=1)))
        rises = np.where(is_new, losses - losses[:, :1], 0)[:, 1:]

        found = self.importance
        found.samples.append(start)
        found.n_tested.append(len(split))
        found.weights.append(float(weights.sum()))
        found.losses.append(float(np.average(losses[:, 0], weights=weights)))
        found.rises.append((weights @ rises / weights.sum()).tolist())

    def _losses(self, answers: Array, labels: Array) -> Array:
        if self.mixer.pipeline.schema.is_quantity:
            return np.square(answers[:, 0] - labels)
        return -np.log(np.maximum(answers[np.arange(len(labels)), labels], LEAST_PROBABILITY))
