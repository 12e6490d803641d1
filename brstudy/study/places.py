"""Each sample's time and entity, so that a report can say where a quantity's errors lie.

The times also show whether a stated share of flags held in each month. They are the same for all
runs on a stream, so the study stores them once, and no trace does.
"""

import io

import pandas as pd

from brstudy.schema import NO_ENTITY
from brstudy.study.trials import Trial
from brstudy.tracking.base import Experiment


def write_places(experiment: Experiment, trial: Trial) -> None:
    stream = trial.stream
    name = _file_name(trial.stream_key)
    is_quantity = stream.schema.is_quantity
    if not (is_quantity or trial.point.trainer.flag_share) or experiment.read(name) is not None:
        return
    columns = {}
    if stream.schema.has_clock and (timeline := stream.timeline()):
        columns["time"] = timeline.times
    if is_quantity and (entities := stream.entities()) is not None:
        columns["entity"] = entities
    if columns:
        kept = trial.point.trainer.kept_in_trace(stream)
        places = pd.DataFrame(columns)[: len(kept)][kept]
        experiment.write(name, places.to_parquet(index=False, compression="zstd"))


def read_places(experiment: Experiment, stream_key: str) -> pd.DataFrame | None:
    """Return a row for each sample of a trace, with its `time` in seconds or `entity` or both."""
    content = experiment.read(_file_name(stream_key))
    if content is None:
        return None
    return pd.read_parquet(io.BytesIO(content)).replace({"entity": {NO_ENTITY: float("nan")}})


def _file_name(stream_key: str) -> str:
    return f"places-{stream_key}.parquet"
