"""Compiles a study's bundled learners before its runs, each once and side by side.

Left to the runs, every worker would compile the same first learner.
"""

import queue
import sys
from collections.abc import Mapping
from pathlib import Path

from brstudy.evaluation.trainer import RunConfig
from brstudy.execution.executor import Executor
from brstudy.execution.identity import CodeIdentity
from brstudy.execution.jobs import Job, Outcome
from brstudy.execution.warm_up import STAND_IN, rehearsal_stream
from brstudy.kernels.machine_code import machine_folder
from brstudy.learners.base import learner_class
from brstudy.schema import Target
from brstudy.streams.base import Stream
from brstudy.support.building import resolve, targets_in
from brstudy.support.cache_files import read_cached, write_cached
from brstudy.support.paths import is_bundled
from brstudy.support.terminal import progress_line
from brstudy.support.words import some

_STREAM_FILE = "rehearsal"


def compile_learners(
    configs: Mapping[str, RunConfig],
    target: Target,
    executor: Executor,
    scratch: Path,
    identity: CodeIdentity,
) -> None:
    """Compile the learners that were never compiled here. `configs` are by the learner's name.

    Whatever fails here is left to fail in a real run.
    """
    import joblib

    stream = rehearsal_stream(target)
    names, jobs = _missing(configs, stream, identity)
    if not jobs:
        return
    whose = f" for {some(names, 4)}" if names else ""
    print(f"Compiling kernels{whose}. That can take a minute, and is done once.", file=sys.stderr)
    joblib.dump(stream, scratch / _STREAM_FILE)
    executor.share(scratch / _STREAM_FILE)
    done: queue.SimpleQueue[tuple[Job, Outcome]] = queue.SimpleQueue()
    for job in jobs:
        executor.submit(job, lambda outcome, job=job: done.put((job, outcome)))  # type: ignore[misc]
    layout = "{n_fmt} of {total_fmt} compiled in {elapsed}"
    with progress_line(layout, total=len(jobs)) as line:
        while line.n < len(jobs):
            try:
                job, outcome = done.get(timeout=1)
            except queue.Empty:
                line.update(0)
                continue
            line.update()
            if not (outcome.failure or outcome.refusal):
                write_cached(_marker_file(job.code, stream), b"compiled")


def _missing(
    configs: Mapping[str, RunConfig], stream: Stream, identity: CodeIdentity
) -> tuple[list[str], list[Job]]:
    """Return the learners that were never compiled here, and a short job per code identity."""
    names = []
    jobs: dict[str, Job] = {}
    for name, config in configs.items():
        is_ours = all(map(is_bundled, targets_in(config["model"])))
        if is_ours and learner_class(resolve(config["model"]["_target_"])).refusal(stream.schema):
            is_ours = False  # a seasonal baseline, which runs the stand-in's kernels
        short_run = RunConfig(
            dataset={"_target_": f"{type(stream).__module__}.{type(stream).__name__}"},
            model=config["model"] if is_ours else STAND_IN,
            features=config["features"],
            trainer={},
        )
        code = identity.of(short_run)
        if read_cached(_marker_file(code, stream)) is None:
            if is_ours:
                names.append(name)
            jobs.setdefault(code, Job(short_run, 0, _STREAM_FILE, code))
    return names, list(jobs.values())


def _marker_file(code: str, stream: Stream) -> Path:
    """The same code is compiled once for each kind of target."""
    return machine_folder() / "compiled" / f"{code}-{type(stream.schema.target).__name__}"
