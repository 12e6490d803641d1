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
from brstudy.evaluation.trainer import WHOLE_STREAM, RunConfig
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
    origin: dict[str, Any] | None = None  # of the model, if it is to be kept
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
    model: dict[str, bytes] | None = None  # its folder's files
    as_winner: "Outcome | None" = None  # that of the run which would save its model
    copied_from: str | None = None  # the id of another study's run, if nothing was computed
    refusal: str | None = None  # the worker cannot be trusted with this study at all


def lost(reason: str) -> Outcome:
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
            identity.of(job.config)  # it imports them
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

    is_ours = is_bundled(job.config["dataset"]["_target_"])
    load = _kept_stream if is_ours else _shared_stream  # a user's own may change as it is read
    stream = load(folder / job.stream_file)
    warm_up(job.config, job.code, stream if is_ours else None)
    evaluation, run = evaluate(
        job.config, stream, job.seed, job.objectives, job.rungs, learn_all=bool(job.origin)
    )
    if job.origin:
        _keep_model(job, run, job.origin, evaluation, outcome)
    _take(evaluation, outcome)
    if job.may_win:
        with suppress(Exception):  # if it wins, a run of its own will say why it cannot be saved
            outcome.as_winner = _as_winner(job, run, outcome)


def _as_winner(job: Job, run: "Prequential", held_out: Outcome) -> Outcome:
    """What a second run through the same stream would give, if it were to save its model."""
    from brstudy.evaluation.run import assess

    outcome = Outcome(held_out.start_ms, versions=held_out.versions)
    run.finish(learn_all=True)
    evaluation = assess(run, replace(run.trainer, **WHOLE_STREAM), job.objectives)
    keys = estimate_keys(run.target, is_checked=bool(run.trainer.check_from))
    scores = {name: held_out.metrics[key] for name, key in keys.items()}
    _keep_model(job, run, {"study": job.may_win, "scores": scores}, evaluation, outcome)
    _take(evaluation, outcome)
    outcome.end_ms = now_ms()
    return outcome


def _take(evaluation: "Evaluation", outcome: Outcome) -> None:
    outcome.metrics, outcome.curves = evaluation.metrics, evaluation.curves
    outcome.scores, outcome.files = evaluation.scores, evaluation.files


def _keep_model(
    job: Job, run: "Prequential", origin: dict[str, Any], evaluation: "Evaluation", outcome: Outcome
) -> None:
    from brstudy.saved_models.examples import rows_per_second
    from brstudy.saved_models.model import Model, Origin
    from brstudy.saved_models.model_file import Snapshot
    from brstudy.saved_models.model_folder import model_files

    config, features = job.config["model"], job.config["features"]
    model = Model(config, features, run.stream.encoder(), run.pipeline, Origin(**origin))
    outcome.model = model_files(Snapshot.of(model).packed())
    first_batch = next(run.stream.batches(job.seed))
    evaluation.metrics[ROW_SPEED] = rows_per_second(model, first_batch)


def _shared_stream(path: Path) -> Any:
    """Its arrays are mapped from the file, so the workers of a machine share one copy."""
    import joblib

    return joblib.load(path, mmap_mode="r")


_kept_stream = lru_cache(maxsize=4)(_shared_stream)
