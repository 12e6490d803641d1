"""What a learner may know about a stream before its first sample, and the form of its rows."""

import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property, reduce
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from brstudy.decision import ClassCosts, Decision, ErrorCosts, FlagShare
from brstudy.errors import UserError

Array = NDArray[Any]
# A state maps each name to a number, one of the owner's own arrays (not a copy), or another state.
State = dict[str, Any]
BLOCK = 2048  # rows handed over at a time
MAX_FOLLOWED = 128  # numbers; a wider row gets no features from the earlier rows
NO_LABEL = -1  # marks a row without a label, where the labels are classes
GAP_CODE = 0  # the code of a missing category
NO_ENTITY = -1  # the number of a row's entity, where its columns have a gap
MAX_TERMS = 512  # hashed words and pairs of words, of one text
NO_TERM = 0  # it fills a text's terms up to that number
LEAST_PROBABILITY = 1e-7  # so that a log loss stays finite
LARGEST_QUANTITY = 1e100  # so that sums of squared errors stay finite
COVERAGE = 0.9  # the share of the labels that intervals are to hold, by default


class Target(ABC):
    """What a stream's labels are. Code that is the same for every kind of label asks this.

    A new kind also needs a `Task`, which scores it, and a vector form, which the history reads.
    """

    noun: ClassVar[str]  # for messages
    label_type: ClassVar[type]  # in which kernels get the labels, and return their predictions
    output_type: ClassVar[type]  # in which a trace and a journal keep the outputs
    # Whether a prediction that is made before any label has come means something, and is scored.
    scores_blind_guesses: ClassVar[bool]
    decision: Decision | None  # what the user does with the answers, if that is stated

    @property
    @abstractmethod
    def trace_type(self) -> np.dtype[Any]:
        """The smallest type in which a trace can keep labels and predictions."""

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """How many numbers state a prediction's uncertainty: probabilities, or an interval."""

    @property
    @abstractmethod
    def n_scores(self) -> int:
        """How many numbers a model computes for a row: one per class, or the quantity itself."""

    @abstractmethod
    def is_known(self, labels: Array) -> Array:
        """Tell for each row whether it has a label."""

    @abstractmethod
    def checked(self, labels: Any, allow_unknown: bool = False) -> Array:
        """Return the labels as `label_type`, or raise a `ValueError` that says what they lack."""

    @abstractmethod
    def certain_of(self, predictions: Any, n_rows: int) -> Array:
        """Return the outputs of a learner that states no uncertainty, with a row per prediction."""

    @abstractmethod
    def is_improvement(self, new: Any, old: Any, label: Any) -> bool:
        """Tell whether one prediction of a label is better than another, from which it differs."""

    def at_coverage(self, coverage: float) -> "Target":
        """Return this target with intervals of the given level, if it has intervals."""
        return self

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """Have a stored target read as the subclass whose `kind` it names."""
        if cls is not Target:
            return handler(source)
        return handler.generate_schema(reduce(operator.or_, Target.__subclasses__()))


@dataclass(frozen=True)
class Classes(Target):
    """Labels are classes, numbered from 0.

    Parameters
    ----------
    n_classes, n_added
        How many there are, and how many of the last ones first appeared in service.
    kind
        It marks the kind of target in stored files. Leave it as it is.
    decision
        A study sets it from `trainer.costs` or `trainer.flag_share`.

    Examples
    --------
    >>> Schema(n_features=2, target=Classes(3)).n_classes
    3
    """

    n_classes: int
    n_added: int = 0
    kind: Literal["classes"] = "classes"
    decision: ClassCosts | FlagShare | None = field(default=None, hash=False)
    noun: ClassVar[str] = "classes"
    label_type: ClassVar[type] = np.int64
    output_type: ClassVar[type] = np.float32
    scores_blind_guesses: ClassVar[bool] = True

    @property
    def n_first(self) -> int:
        """The number of classes that have a place among the features."""
        return self.n_classes - self.n_added

    @property
    def trace_type(self) -> np.dtype[Any]:
        return np.min_scalar_type(self.n_classes)

    @property
    def n_outputs(self) -> int:
        return self.n_classes

    @property
    def n_scores(self) -> int:
        return self.n_classes

    def is_known(self, labels: Array) -> Array:
        return np.asarray(labels != NO_LABEL)

    def checked(self, labels: Any, allow_unknown: bool = False) -> Array:
        labels = np.asarray(labels)
        if labels.dtype.kind not in "biu":
            labels = labels.astype(float)
            if (labels != np.round(labels)).any():
                raise ValueError("Labels must be whole numbers, since they name classes.")
        lowest = NO_LABEL if allow_unknown else 0
        if labels.size and not lowest <= labels.min() <= labels.max() < self.n_classes:
            raise ValueError(f"Labels must lie between 0 and {self.n_classes - 1}.")
        return np.array(labels, np.int64)

    def certain_of(self, predictions: Any, n_rows: int) -> Array:
        predictions = np.asarray(predictions)
        one_hot = predictions.reshape(-1, 1) == np.arange(self.n_classes)
        if predictions.shape != (n_rows,) or np.count_nonzero(one_hot) < n_rows:
            last = self.n_classes - 1
            raise ValueError(f"the learner must return one class from 0 to {last} per row")
        return one_hot.astype(float)

    def is_improvement(self, new: Any, old: Any, label: Any) -> bool:
        return bool(new == label)

    def with_added(self, n_new: int) -> "Classes":
        return replace(self, n_classes=self.n_classes + n_new, n_added=self.n_added + n_new)


@dataclass(frozen=True)
class Quantity(Target):
    """Labels are numbers in any unit, and NaN marks a missing one.

    Parameters
    ----------
    coverage
        The share of the labels that the predictions' intervals are to hold.
    kind
        It marks the kind of target in stored files. Leave it as it is.
    decision
        A study sets it from `trainer.costs`.

    Examples
    --------
    >>> Schema(n_features=2, target=Quantity()).is_quantity
    True
    """

    coverage: float = COVERAGE
    kind: Literal["quantity"] = "quantity"
    decision: ErrorCosts | None = None
    noun: ClassVar[str] = "a quantity"
    label_type: ClassVar[type] = np.float64
    output_type: ClassVar[type] = np.float64
    # The error of such a guess would only measure how far the labels are from zero.
    scores_blind_guesses: ClassVar[bool] = False

    @property
    def trace_type(self) -> np.dtype[Any]:
        return np.dtype(np.float64)

    @property
    def n_outputs(self) -> int:
        return 2

    @property
    def n_scores(self) -> int:
        return 1

    def is_known(self, labels: Array) -> Array:
        return np.asarray(~np.isnan(labels))

    def checked(self, labels: Any, allow_unknown: bool = False) -> Array:
        labels = np.array(labels, np.float64)
        is_valid = np.abs(labels) <= LARGEST_QUANTITY
        if allow_unknown:
            is_valid |= np.isnan(labels)
        if not is_valid.all():
            raise ValueError(f"Labels must be numbers within ±{LARGEST_QUANTITY:g}.")
        return labels

    def certain_of(self, predictions: Any, n_rows: int) -> Array:
        predictions = np.asarray(predictions)
        if predictions.shape != (n_rows,) or predictions.dtype.kind not in "biuf":
            raise ValueError("the learner must return one number per row")
        return np.repeat(predictions.astype(float)[:, None], 2, axis=1)

    def is_improvement(self, new: Any, old: Any, label: Any) -> bool:
        return bool(abs(new - label) < abs(old - label))

    def at_coverage(self, coverage: float) -> "Quantity":
        return replace(self, coverage=coverage)


class Role(Enum):
    """What a feature is to a learner of a quantity. The series is the row's entity, or all rows."""

    ROW = auto()  # it describes the row itself, or its place in the calendar
    PAST = auto()  # anything else that has no unit of the labels
    DIFFERENCE = auto()  # between labels
    SPREAD = auto()  # how much the series' labels usually move
    FORECAST = auto()  # of the label; so are all that follow
    LEVEL = auto()  # the series' recent mean
    SEASONAL = auto()  # that level, moved by the season that tells most
    MOVED_SEASONAL = auto()  # the last season's label, plus the series' change since then
    LAST_LABEL = auto()
    RUNNING_MEAN = auto()
    LAST_DAY = auto()  # the latest label at the same time of day
    LAST_WEEK = auto()
    LAST_YEAR = auto()

    @property
    def is_forecast(self) -> bool:
        return self.value >= Role.FORECAST.value


@dataclass(frozen=True)
class Season:
    """A period of the calendar, cut into phases of `step` seconds from the time `start` on."""

    name: str
    start: float
    step: float
    n_phases: int
    by_entity: bool  # whether each entity has its own history of it


@dataclass(frozen=True, init=False)
class Schema:
    """The shape of a stream.

    Parameters
    ----------
    n_features
        The length of a row.
    n_classes
        The number of classes, which are numbered from 0. It is short for `target=Classes(n)`.
    prescaled
        Whether the features already share a unit scale, as pixels do.
    indicators
        For each categorical column, how many of the last features are its indicators. A column
        with too many categories has none.
    has_clock
        Whether the rows come with their dates and times.
    n_past
        How many of the last features tell of earlier rows and labels.
    feature_names
        In a study of a table, the name of each feature. An indicator's is `column=value`.
    source_order
        In a study of a table, the features' positions, listed in the order in which the table has
        its columns. The positions of the derived features follow, unless those are constant.
    target
        What the labels are: `Classes(n)` or `Quantity()`.
    entity
        The categorical columns that together say whose row it is, by their position among those.
    n_entities
        About how many entities there are. It only sizes the tables of their history.
    seasons
        The periods of the calendar that the rows' pace and length support.
    n_texts
        The number of columns of free text.
    simultaneous
        Whether rows that share a time came together, so that none may affect another's answer.
    share_starts, log_odds_starts
        Some derived features are forecasts of the label, such as the classes' shares among the
        latest labels. These are the positions at which each forecast starts, for those given as
        shares and for those given as log odds. A forecast has a feature for each class, or of two
        classes only for the second.
    roles
        For a quantity, the `Role` of each feature.

    Examples
    --------
    >>> Schema(n_features=2, n_classes=3).n_classes
    3
    """

    n_features: int
    target: Target
    prescaled: bool = False
    indicators: tuple[int, ...] = ()
    has_clock: bool = False
    n_past: int = 0
    feature_names: tuple[str, ...] = ()
    source_order: tuple[int, ...] = ()
    entity: tuple[int, ...] = ()
    n_entities: int = 0
    seasons: tuple[Season, ...] = ()
    n_texts: int = 0
    simultaneous: bool = False
    share_starts: tuple[int, ...] = ()
    log_odds_starts: tuple[int, ...] = ()
    roles: tuple[Role, ...] = ()

    def __init__(
        self,
        n_features: int,
        n_classes: int | None = None,
        prescaled: bool = False,
        indicators: tuple[int, ...] = (),
        has_clock: bool = False,
        n_past: int = 0,
        *,
        feature_names: tuple[str, ...] = (),
        source_order: tuple[int, ...] = (),
        target: Target | None = None,
        entity: tuple[int, ...] = (),
        n_entities: int = 0,
        seasons: tuple[Season, ...] = (),
        n_texts: int = 0,
        simultaneous: bool = False,
        share_starts: tuple[int, ...] = (),
        log_odds_starts: tuple[int, ...] = (),
        roles: tuple[Role, ...] = (),
    ) -> None:
        if n_classes is not None:
            target = Classes(n_classes)
        if target is None:
            raise TypeError("A Schema needs n_classes or a target.")
        vars(self).update(  # a frozen dataclass refuses plain assignments
            n_features=n_features,
            target=target,
            prescaled=prescaled,
            indicators=indicators,
            has_clock=has_clock,
            n_past=n_past,
            feature_names=feature_names,
            source_order=source_order,
            entity=entity,
            n_entities=n_entities,
            seasons=seasons,
            n_texts=n_texts,
            simultaneous=simultaneous,
            share_starts=share_starts,
            log_odds_starts=log_odds_starts,
            roles=roles,
        )

    @cached_property
    def is_quantity(self) -> bool:
        return isinstance(self.target, Quantity)

    @cached_property
    def n_scores(self) -> int:
        return self.target.n_scores

    @cached_property
    def series_seasons(self) -> tuple[Season, ...]:
        """The seasons of a single series: those of an entity, or else those of all rows."""
        return tuple(each for each in self.seasons if each.by_entity == bool(self.entity))

    @cached_property
    def naive_seasons(self) -> tuple[str, ...]:
        """The names of those in which a phase's latest label is a naive forecast.

        A phase of the year holds many rows of a series that is fine enough for a shorter season.
        """
        names = [each.name for each in self.series_seasons]
        return tuple(name for name in names if name != "year") or tuple(names)

    @cached_property
    def classes(self) -> Classes:
        """The target, for code that works with classes alone."""
        if not isinstance(self.target, Classes):
            raise UserError(f"This needs classes, but the target is {self.target.noun}.")
        return self.target

    @cached_property
    def n_classes(self) -> int:
        return self.classes.n_classes


class Rows(NamedTuple):
    """Rows as an encoder gives them."""

    features: Array  # numbers, then indicators; NaN marks a gap
    codes: Array  # one per categorical column
    times: Array  # NaN where there is none
    terms: Array  # `MAX_TERMS` per column of text

    @classmethod
    def plain(cls, X: Array, codes: Array | None = None, times: Array | None = None) -> "Rows":
        """Return rows without text, and without categories or times unless those are given."""
        codes = np.zeros((len(X), 0), np.int64) if codes is None else codes
        times = np.full(len(X), np.nan) if times is None else times
        return cls(X, codes, times, np.zeros((len(X), 0), np.uint32))

    @classmethod
    def empty(cls, n_features: int, schema: Schema) -> "Rows":
        """Return no rows, in arrays for so many features and the schema's other columns."""
        codes = np.zeros((0, len(schema.indicators)), np.int64)
        terms = np.zeros((0, schema.n_texts * MAX_TERMS), np.uint32)
        return cls(np.zeros((0, n_features)), codes, np.zeros(0), terms)

    def take(self, rows: Any) -> "Rows":
        return Rows(self.features[rows], self.codes[rows], self.times[rows], self.terms[rows])
