"""A trace reduced to curves of bounded size."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from brstudy.learners.base import EventKind
from brstudy.schema import Array

if TYPE_CHECKING:
    from brstudy.evaluation.trace import Trace

MAX_POINTS = 1000  # longer streams get wider windows


@dataclass
class Curves:
    ends: list[int]  # of the windows
    accuracy: list[float]  # per window
    mode_shares: dict[str, list[float]]  # likewise, for each of the learner's modes
    drifts: list[int]  # every alarm
    switches: list[int]

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> "Curves":
        fields = {name: value for name, value in document.items() if name != "format"}
        if document["format"] == 1:  # only BR had modes
            ogd = fields.pop("ogd_share")
            fields["mode_shares"] = {"rls": [1 - s for s in ogd], "ogd": ogd} if ogd else {}
        return cls(**fields)


def trace_curves(trace: "Trace", window: int) -> Curves:
    n = len(trace.labels)
    window *= -(-n // (window * MAX_POINTS))
    starts = range(0, n, window)
    ends = np.minimum(np.array(starts) + window, n)

    def shares(flags: Array) -> list[float]:
        counts = [np.count_nonzero(flags[start : start + window]) for start in starts]
        return (counts / (ends - starts)).tolist()

    return Curves(
        ends=ends.tolist(),
        accuracy=shares(trace.predictions == trace.labels),
        mode_shares={
            name: shares(trace.modes == number) for number, name in enumerate(trace.mode_names, 1)
        },
        drifts=trace.samples_of(EventKind.DRIFT),
        switches=trace.samples_of(EventKind.SWITCH),
    )
