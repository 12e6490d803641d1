"""Any of River's datasets and generators for classification or regression as a stream."""

from collections.abc import Iterator, Sequence
from itertools import chain, count, islice, pairwise
from typing import Any

import numpy as np
import pandas as pd
from river.datasets.base import BINARY_CLF, MULTI_CLF, REG, SyntheticDataset
from river.datasets.synth import ConceptDriftStream

from brstudy.errors import UserError
from brstudy.schema import BLOCK, Array, Classes, Quantity, Schema, Target
from brstudy.streams.base import DriftPoints, Stream
from brstudy.streams.frames import TableStream, parquet_of
from brstudy.support.settings import Count
from brstudy.tabular.raw import check_size

DEFAULT_LENGTH = 20_000  # of an endless generator
_SEED_STEP = 1_000_003  # between the seeds of one run's generators
_LABEL = "(label)"  # no feature has this name


def river_stream(
    source: Any = None, n_samples: Count | None = None, drift_points: DriftPoints = None
) -> Stream:
    """Make a stream of a dataset, of a generator, or of a list of generators that take turns."""
    sources = source if isinstance(source, list) else [source]
    for each in sources or [None]:
        if not hasattr(each, "task"):
            raise UserError("dataset.source must name a River dataset by its _target_.")
        if each.task not in (BINARY_CLF, MULTI_CLF, REG):
            raise UserError(
                f"River's {type(each).__name__} is for {each.task.lower()}, but a study needs "
                "one class or one number per sample."
            )
    if all(isinstance(each, SyntheticDataset) for each in sources):
        if not any(map(_gives_words, sources)):
            return RiverGenerator(sources, n_samples, drift_points)
        if len(sources) > 1 or drift_points:
            raise UserError("A generator with words among its features cannot be told to drift.")
        # Only a table's reader encodes words, so one fixed sample stands for every seed.
        return _recorded_stream(_seeded(sources[0], count()), n_samples or DEFAULT_LENGTH, None)
    if len(sources) > 1:
        raise UserError("Only generators can take turns in dataset.source.")
    return _recorded_stream(sources[0], n_samples, drift_points)


def _recorded_stream(dataset: Any, n_samples: int | None, drift_points: DriftPoints) -> Stream:
    """Read a dataset's columns as those of a file are read, and keep its rows in River's order."""
    title = f"River's {type(dataset).__name__}"
    try:
        check_size(n_samples or dataset.n_samples or 0, dataset.n_features or 0)
        rows = [{**x, _LABEL: y} for x, y in islice(dataset, n_samples)]
    except UserError as error:
        raise UserError(f"{title}: {error} Lower dataset.n_samples.") from None
    except OSError as error:
        raise UserError(f"{title} is not on disk, and cannot be downloaded: {error}") from None
    settings = {"target": _LABEL, "order": "file", "repeats": "keep", "drift_points": drift_points}
    settings["task"] = "regression" if dataset.task == REG else "classification"
    if dataset.task == REG:
        settings["gaps"] = []  # the user could not answer a question about a code for gaps
    return TableStream(parquet_of(pd.DataFrame(rows)), title, settings)


class RiverGenerator(Stream):
    """One or several of River's generators as a stream.

    A generator without a seed gets the run's. If all have their own, the stream is `recorded`.
    """

    def __init__(
        self, sources: list[Any], n_samples: int | None, drift_points: DriftPoints
    ) -> None:
        self.sources = sources
        first = sources[0]
        are_several = len(sources) > 1
        self.n_samples = n_samples or first.n_samples or DEFAULT_LENGTH
        if first.n_samples and self.n_samples > first.n_samples:
            raise UserError(f"dataset.n_samples={n_samples}, but River gives {first.n_samples:,}.")
        self.state_drifts(drift_points)
        self.recorded = not any(map(_lacks_seed, sources))
        self.blend = first if isinstance(first, ConceptDriftStream) and not are_several else None
        if are_several and not drift_points:
            raise UserError("Several generators need dataset.drift_points, where they take turns.")
        if drift_points and not are_several and not hasattr(first, "generate_drift"):
            raise UserError(
                f"River's {type(first).__name__} cannot be told to drift at dataset.drift_points. "
                "Give dataset.source a list of generators, which take turns there."
            )
        features = [list(_first_row(each)) for each in sources]
        if len({len(names) for names in features}) > 1:
            raise UserError("The generators in dataset.source differ in their number of features.")
        self._schema = Schema(len(features[0]), target=_target(sources))
        self._names = features[0]

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def drift_points(self) -> Sequence[int] | None:
        """The stated drift points, or the start of the drift of a `ConceptDriftStream`.

        That blends two generators along a sigmoid, most of which lies within its `width`.
        """
        if self.blend:
            return [max(self.blend.position - self.blend.width // 2, 1)]
        return self.stated_drifts

    @property
    def drift_span(self) -> int:
        return self.blend.width if self.blend else 0

    @property
    def drift_kind(self) -> str:
        if self.blend:
            return "gradual"
        return "abrupt" if self.stated_drifts else "unknown"

    def feature_positions(self) -> dict[str, int] | None:
        """Return each feature's position by its name, or None if River only numbers them."""
        if not all(isinstance(name, str) for name in self._names):
            return None
        return {name: position for position, name in enumerate(self._names)}

    def blocks(self, seed: int) -> Iterator[tuple[Array, Array]]:
        samples = chain.from_iterable(self._concepts(seed))
        while block := [(list(x.values()), y) for x, y in islice(samples, BLOCK)]:
            rows, labels = zip(*block, strict=True)
            yield np.array(rows, float), np.array(labels, self.schema.target.label_type)

    def _concepts(self, seed: int) -> Iterator[Iterator[Any]]:
        """Yield the samples of each concept, from one drift point to the next."""
        seeds = count(seed, _SEED_STEP)
        sources = [_seeded(each, seeds) for each in self.sources]
        running = [iter(each) for each in sources]
        edges = [0, *(self.stated_drifts or []), self.n_samples]
        for number, (start, stop) in enumerate(pairwise(edges)):
            if number and len(sources) == 1:
                sources[0].generate_drift()
            yield islice(running[number % len(running)], stop - start)


def _target(generators: list[Any]) -> Target:
    if all(each.task == REG for each in generators):
        return Quantity()
    if any(each.task == REG for each in generators):
        raise UserError("Of the generators in dataset.source, some give classes and some numbers.")
    return Classes(max(2 if each.task == BINARY_CLF else each.n_classes for each in generators))


def _seeded(generator: Any, seeds: Iterator[int]) -> Any:
    """Return a fresh copy of the generator, which takes each seed that it lacks from `seeds`."""
    settings = generator._get_params()
    for name, value in settings.items():
        if name.startswith("seed") and value is None:
            settings[name] = next(seeds)
        elif isinstance(value, SyntheticDataset):
            settings[name] = _seeded(value, seeds)
    return type(generator)(**settings)


def _first_row(generator: Any) -> dict[Any, Any]:
    x, _ = next(iter(_seeded(generator, count())))
    return dict(x)


def _gives_words(generator: Any) -> bool:
    return any(isinstance(value, str) for value in _first_row(generator).values())


def _lacks_seed(generator: Any) -> bool:
    seeds = count()
    _seeded(generator, seeds)
    return next(seeds) > 0
