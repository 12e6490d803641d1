"""The checks of a user's file that depend on when its labels come."""

import numpy as np

from brstudy.errors import UserError
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.schema import Array
from brstudy.streams.base import Stream
from brstudy.study.manifest import DatasetEntry
from brstudy.study.trials import Trial
from brstudy.support.words import counted
from brstudy.tabular.times import DAY, HOUR, MINUTE

FEWEST_COPIES = 10
# Copies flatter a score from this share of the samples on, or from this share of one class.
SHARE_OF_SAMPLES = 0.03
SHARE_OF_CLASS = 0.1
_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": 1}


def check_file(entry: DatasetEntry, stream: Stream, trials: list[Trial]) -> None:
    """Refuse a file whose scores would be false. Add any other's label age and leaks to `entry`."""
    conditions = {(trial.stream_key, trial.point.trainer.label_delay): trial for trial in trials}
    ages = {}
    for (_, delay), trial in conditions.items():
        refuse_flattering_copies(trial.stream, trial.point.trainer, trial.point.dataset)
        ages[label_age(trial.stream, trial.point.trainer)] = delay
    for age, delay in ages.items():
        when = f" with trainer.label_delay={delay}" if len(ages) > 1 else ""
        entry.notes.append(f"  the newest label that a row can use is typically {age} old{when}")
    entry.label_age = next(iter(ages)) if len(ages) == 1 else None
    entry.leaks = stream.leaks()


def refuse_flattering_copies(stream: Stream, trainer: TrainerSettings, dataset: str) -> None:
    """Refuse a stream in which many samples repeat one whose label the learner has by then."""
    copies = stream.copies()
    if copies is None:
        return
    is_known = trainer.first_to_use_label(stream)[copies.twins] <= copies.samples
    per_class = np.bincount(copies.labels[is_known], minlength=len(copies.class_sizes))
    n_known = per_class.sum()
    n_samples = copies.class_sizes.sum()
    flatter_all = n_known >= max(FEWEST_COPIES, SHARE_OF_SAMPLES * n_samples)
    flatter_a_class = per_class >= np.maximum(FEWEST_COPIES, SHARE_OF_CLASS * copies.class_sizes)
    if flatter_all or flatter_a_class.any():
        sample, twin = copies.samples[is_known][0], copies.twins[is_known][0]
        raise UserError(
            f"{dataset}: {n_known:,} of the {n_samples:,} samples repeat an earlier one, more than "
            f"chance explains; sample {sample + 1:,} repeats sample {twin + 1:,}. So it is when "
            "exports overlap or a join multiplies rows. A learner would know their labels "
            "already, which flatters its score. Leave the copies out with dataset.repeats=drop, "
            "or set dataset.repeats=keep if rows really come again."
        )


def label_age(stream: Stream, trainer: TrainerSettings) -> str:
    """Return, in words, the median age of the newest label that a sample can use."""
    if stream.timeline() and stream.schema.has_clock and len(ages := trainer.label_ages(stream)):
        return _duration(_median(ages))
    newest = trainer.newest_label(stream)
    samples = np.flatnonzero(newest >= 0)
    return counted(int(_median(samples - newest[samples])), "sample")


def _median(values: Array) -> float:
    """Return a median that is one of the values, so that weekly rows give whole weeks."""
    return float(np.quantile(values, 0.5, method="lower"))


def _duration(seconds: float) -> str:
    for unit, length in _UNITS.items():
        if seconds >= 2 * length or seconds == length:
            number = round(seconds / length, 1)
            return counted(int(number), unit) if number.is_integer() else f"{number:,} {unit}s"
    return f"{seconds:.2g} seconds"
