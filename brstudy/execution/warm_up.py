"""An untimed short run, so that a learner's first run in a worker is timed like its later ones."""

import gc
from contextlib import suppress
from dataclasses import replace

from brstudy.errors import Diverged
from brstudy.evaluation.prequential import Prequential
from brstudy.evaluation.trainer import RunConfig, TrainerSettings
from brstudy.features.pipeline import Pipeline
from brstudy.schema import Quantity, Target
from brstudy.streams.base import Stream
from brstudy.streams.generators import Friedman, Sine
from brstudy.support.building import targets_in
from brstudy.support.paths import is_bundled

N_SAMPLES = 200
STAND_IN = {"_target_": "brstudy.learners.trivial.NoChange"}
_LEARNER_LIBRARIES = ("river.", "capymoa.")
_warmed_up: set[str] = set()


def rehearsal_stream(target: Target) -> Stream:
    """Return a short stream whose labels are of the same kind."""
    generator = Friedman if isinstance(target, Quantity) else Sine
    return generator(n_samples=N_SAMPLES)


def warm_up(config: RunConfig, code: str, stream: Stream) -> None:
    """Run the config on a few samples, once per `code`.

    A user's own code may keep state between runs, so a bundled learner or stream stands in.
    """
    if code in _warmed_up:
        return
    _warmed_up.add(code)
    model = config["model"]
    if not all(
        is_bundled(name) or name.startswith(_LEARNER_LIBRARIES) for name in targets_in(model)
    ):
        model = STAND_IN
    trainer = TrainerSettings(**config["trainer"])
    if not is_bundled(config["dataset"]["_target_"]):
        stream = rehearsal_stream(stream.schema.target)
        trainer = TrainerSettings()
    n_samples = min(N_SAMPLES, trainer.length(stream))
    trainer = replace(trainer, max_samples=n_samples, score_from=0, check_from=None)
    pipeline = Pipeline.from_config(model, config["features"], stream.schema, seed=0)
    if pipeline.quantity:
        pipeline.start_widening()
    with suppress(Diverged):
        Prequential(pipeline, stream, 0, trainer).advance(n_samples)
    del pipeline
    gc.freeze()  # else the run would pay for collecting among all that was just imported
