"""The document that says which stored runs make up a study now. Reports start from it."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum

from brstudy.config.options import StudyOptions
from brstudy.config.ranges import Space
from brstudy.evaluation.metrics import task_of
from brstudy.evaluation.task import Task
from brstudy.evaluation.trainer import RunConfig
from brstudy.learners.base import Inputs
from brstudy.schema import Target
from brstudy.streams.base import Leak
from brstudy.support.settings import Settings
from brstudy.tracking.base import MANIFEST, Experiment


class Phase(StrEnum):
    """What a trial is for."""

    GRID = "grid"
    TUNING = "tuning"
    TUNED = "tuned"  # a search's best settings, on held-out data
    DEFAULT = "default"  # the default settings, on held-out data
    SHARED = "shared"  # the settings chosen on all datasets together, on held-out data
    LEFT_OUT = "left_out"  # those chosen on all the other datasets, on held-out data
    HEAT = "heat"  # a learner's defaults on the start of a stream, in a race
    MODEL = "model"  # a winner through the whole stream, to be saved


class TrialState(StrEnum):
    WAITING = "waiting"
    COMPLETE = "complete"
    PRUNED = "pruned"
    FAILED = "failed"


class Pick(StrEnum):
    """Why a trial won, where the best score does not decide alone."""

    BEST = "best"
    INCUMBENT = "incumbent"  # nothing is clearly better
    SIMPLER = "simpler"  # it is level with one that reads history


@dataclass
class StreamFacts:
    """The facts of a dataset's stream under one trial's settings."""

    n_samples: int
    n_features: int
    target: Target
    recorded: bool
    drift_kind: str
    n_drifts: int | None  # None where nobody knows
    drift_points: list[int]  # empty if there are too many to draw
    class_names: list[str] = field(default_factory=list)  # only a recorded stream has them
    positive_class: int = 1  # it counts only if there are two classes
    simultaneous: bool = False  # some samples share a time, and wait for each other
    has_entities: bool = False
    seasons: list[str] = field(default_factory=list)  # those that give a quantity a baseline

    @property
    def task(self) -> Task:
        return task_of(self.target, self.positive_class, self.has_entities, self.seasons)

    @property
    def n_classes(self) -> int:
        return self.target.n_outputs

    def class_name(self, number: int) -> str:
        return self.class_names[number] if number < len(self.class_names) else str(number)


@dataclass
class DatasetEntry:
    notes: list[str]
    missing: str | None  # why there is no data
    untuned: str | None = None  # why the defaults were kept
    leaks: list[Leak] = field(default_factory=list)
    label_age: str | None = None  # for a file, unless the study varies the labels' delay


@dataclass
class SearchEntry:
    dataset: str
    model: str
    space: Space


@dataclass
class TrialEntry:
    dataset: str
    model: str
    stream: str  # a key of the manifest's `streams`
    phase: Phase
    number: int | None  # within its search or design
    state: TrialState
    values: list[float] | None  # one per objective
    params: Settings
    config: RunConfig | None  # a tuning trial's is left out, for size
    runs: dict[str, int]  # each run's key, and its seed
    choice_values: list[float] | None = None  # on the samples that choose a winner
    inputs: Inputs = Inputs.ROW
    is_online: bool = True  # if not, the learner is fitted anew from time to time
    looks_for_drift: bool = False
    # Per setting that names a sample: how many earlier ones a trace lacks, since their labels were
    # still pending at the end.
    n_hidden: dict[str, int] = field(default_factory=dict)
    steps: dict[int, float] = field(default_factory=dict)  # under halving, its scores by sample
    stopped_at: int | None = None  # the sample, if it was stopped before the stream's end
    pick: Pick | None = None

    @property
    def pair(self) -> tuple[str, str]:
        return self.dataset, self.model

    @property
    def reads_features(self) -> bool:
        return self.inputs != Inputs.LABELS

    @property
    def end_score(self) -> float | None:
        """The score in the first objective at the stream's end, if the trial got there.

        Under halving it is the first seed's, which all trials share.
        """
        if self.stopped_at or self.state == TrialState.FAILED:
            return None
        if self.steps:
            return self.steps[max(self.steps)]
        return self.values[0] if self.values else None


@dataclass
class Recipe:
    """What it takes to repeat a study. Each file's path maps to the document that stores it."""

    arguments: list[str]
    sources: dict[str, str]  # the user's code, by the path under which it is imported
    configs: dict[str, str]  # the user's configs, by the path from the working directory
    data: list[str]  # the values of dataset.path
    versions: dict[str, str]


@dataclass
class Manifest:
    name: str
    finished: bool
    seed: int
    study: StudyOptions
    datasets: dict[str, DatasetEntry]
    streams: dict[str, StreamFacts]
    searches: list[SearchEntry]
    trials: list[TrialEntry]  # in the order of the study's datasets and models
    command: str | None = None
    version: str | None = None
    recipe: Recipe | None = None
    missing_models: dict[str, str] = field(default_factory=dict)  # why each was left out
    out_of_time: bool = False  # the time budget cut it short


def write_manifest(experiment: Experiment, manifest: Manifest) -> None:
    experiment.write_json(MANIFEST, asdict(manifest))


def read_manifest(experiment: Experiment) -> Manifest | None:
    from pydantic import TypeAdapter

    document = experiment.read_json(MANIFEST)
    if document is None:
        return None
    return TypeAdapter(Manifest).validate_python(document)
