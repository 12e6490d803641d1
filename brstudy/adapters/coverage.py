"""Checks an adapter's setting `coverage`."""

from brstudy.evaluation.trainer import TrainerSettings
from brstudy.schema import Quantity
from brstudy.support.settings import checked_value


def quantity_at(coverage: float) -> Quantity:
    """Return a quantity with intervals of this level, which has the range of `trainer.coverage`."""
    return Quantity(checked_value(TrainerSettings, "coverage", coverage))
