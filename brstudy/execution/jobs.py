"""What a worker is sent, what it does, and what it sends back. It never sees the store."""

import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from brstudy import __version__
from brstudy.errors import Diverged, Failure, FailureKind, UserError
from brstudy.evaluation.curves import Curves
from brstudy.evaluation.metrics import ROW_SPEED, PartScores, estimate_keys
from brstudy.evaluation.rungs import Rung
from brstudy.evaluation.trainer import DECISION_KEYS, WHOLE_STREAM, RunConfig
from brstudy.execution.fresh_code import forget_if_preloaded, left_as_found
from brstudy.execution.identity import CodeIdentity
from brstudy.support.paths import is_bundled
from brstudy.support.seeding import seed_shared_generators
from brstudy.support.wall_time import now_ms

if TYPE_CHECKING:
    from brstudy.evaluation.prequential import Prequential
    from brstudy.evaluation.run import Evaluation


@dataclass
class Job:
    config: RunConfig
    seed: int
    stream_file: str
    code: str
    origin: dict[str, Any] | None = None  # the origin of the model, if that is to be saved
    objectives: Sequence[str] = ()  # each gets a curve
    rungs: Sequence[Rung] = ()
    may_win: str | None = None  # the study's name, if this run's model may be wanted after all
    version: str = __version__

    @property
    def timeout(self) -> float | None:
        return self.config["trainer"].get("timeout")


@dataclass
class Outcome:
    start_ms: int
    end_ms: int = 0
    failure: Failure | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    curves: Curves | None = None
    scores: dict[str, PartScores] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    model: dict[str, bytes] | None = None  # the files of the saved model's folder
    as_winner: "Outcome | None" = None  # what a run that saves the same model would return
    copied_from: str | None = None  # the id of another study's run, if nothing was computed
    refusal: str | None = None  # why the worker cannot run this study at all


def lost_outcome(reason: str) -> Outcome:
    """Return the outcome of a run from which no result came back."""
    return Outcome(now_ms(), now_ms(), failure=Failure(FailureKind.LOST, reason))


def execute(job: Job, folder: Path, identity: CodeIdentity) -> Outcome:
    outcome = Outcome(now_ms())
    if job.version != __version__:
        outcome.refusal = f"A worker has brstudy {__version__}, but this is {job.version}."
        return outcome
    try:
        seed_shared_generators(0)  # for what a user's module draws as it is imported
        preloaded = set(sys.modules)
        if identity.of(job.config) != job.code:
            outcome.refusal = (
                "A worker's code differs from the code that this study started with. "
                "If you edited a learner meanwhile, run the command again."
            )
            return outcome
        outcome.versions = identity.versions(job.config, job.code)
        modules = identity.users_modules(job.config, job.code)
        if forget_if_preloaded(modules, preloaded):
            seed_shared_generators(0)
            identity.of(job.config)  # this imports the modules again
        with left_as_found(modules):
            _run(job, folder, outcome)
    except Diverged as error:
        outcome.failure = Failure(FailureKind.DIVERGED, str(error))
    except UserError as error:
        outcome.failure = Failure(FailureKind.ERROR, str(error))
    except Exception as error:  # it costs this run alone
        outcome.failure = Failure(FailureKind.ERROR, f"{type(error).__name__}: {error}")
        outcome.files["traceback.txt"] = traceback.format_exc().encode()
    outcome.end_ms = now_ms()
    return outcome


def _run(job: Job, folder: Path, outcome: Outcome) -> None:
    from brstudy.evaluation.run import evaluate
    from brstudy.execution.warm_up import warm_up
    from brstudy.saved_models.savable import is_savable

    is_ours = is_bundled(job.config["dataset"]["_target_"])
    # A user's own stream may change as it is read, so each run loads it anew.
    load = _cached_stream if is_ours else _load_stream
    stream = load(folder / job.stream_file)
    warm_up(job.config, job.code, stream)
    may_be_saved = bool(job.origin or job.may_win) and is_savable(job.config["model"])
    evaluation, run = evaluate(
        job.config,
        stream,
        job.seed,
        job.objectives,
        job.rungs,
        learn_all=bool(job.origin),
        may_be_saved=may_be_saved,
        probes_columns=may_be_saved or bool(job.origin),
    )
    if job.origin:
        _keep_model(job, run, job.origin, evaluation, outcome)
    _copy_results(evaluation, outcome)
    if job.may_win:
        with suppress(Exception):  # if it wins, a run of its own will say why it cannot be saved
            outcome.as_winner = _as_winner(job, run, outcome)


def _as_winner(job: Job, run: "Prequential", held_out: Outcome) -> Outcome:
    """Return what a second run through the same stream would give, if it saved its model."""
    from brstudy.evaluation.run import assess

    outcome = Outcome(held_out.start_ms, versions=held_out.versions)
    run.finish(learn_all=True)
    evaluation = assess(run, replace(run.trainer, **WHOLE_STREAM), job.objectives)
    keys = estimate_keys(run.target, is_checked=bool(run.trainer.check_from))
    scores = {name: held_out.metrics[key] for name, key in keys.items()}
    origin = {"study": job.may_win, "scores": scores, "objective": job.objectives[0]}
    _keep_model(job, run, origin, evaluation, outcome)
    _copy_results(evaluation, outcome)
    outcome.end_ms = now_ms()
    return outcome


def _copy_results(evaluation: "Evaluation", outcome: Outcome) -> None:
    outcome.metrics = evaluation.metrics
    outcome.curves = evaluation.curves
    outcome.scores = evaluation.scores
    outcome.files |= evaluation.files


def _keep_model(
    job: Job, run: "Prequential", origin: dict[str, Any], evaluation: "Evaluation", outcome: Outcome
) -> None:
    from brstudy.evaluation.importance import IMPORTANCE
    from brstudy.saved_models.examples import rows_per_second
    from brstudy.saved_models.model import Model, Origin
    from brstudy.saved_models.model_file import Snapshot
    from brstudy.saved_models.model_folder import model_files
    from brstudy.streams.base import FILE_STREAM

    if run.probes:  # first, so that a winner that cannot be saved has it too
        outcome.files[IMPORTANCE] = run.probes.importance.as_file()
    dataset = job.config["dataset"]
    # The settings of a user's own stream may hold a password.
    file = dataset if dataset["_target_"] == FILE_STREAM else None
    trainer = job.config["trainer"]
    decision = {key: trainer[key] for key in DECISION_KEYS if trainer.get(key)}
    source = Origin(**origin, dataset=file, decision=decision or None)
    model = Model.of_run(run, job.config["model"], job.config["features"], source)
    outcome.model = model_files(Snapshot.of(model).packed())
    first_batch = next(run.stream.batches(job.seed))
    evaluation.metrics[ROW_SPEED] = rows_per_second(model, first_batch)


def _load_stream(path: Path) -> Any:
    """Load a stream with its arrays mapped from the file, so that workers share one copy."""
    import joblib

    return joblib.load(path, mmap_mode="r")


_cached_stream = lru_cache(maxsize=4)(_load_stream)
