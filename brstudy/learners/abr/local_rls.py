"""ABR's least-squares expert on a quantity's whole history. Unlike trees, it can extrapolate."""

from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled
from brstudy.kernels.scaler import Scaler, new_scaler
from brstudy.learners.abr.experts import RestartedRLS, restarted_rls
from brstudy.learners.abr.panel import MAX_DIRECT
from brstudy.learners.detectors import hddm_a
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, Schema, State

RIDGE = 10.0


@compiled
class LocalRLS(NamedTuple):
    positions: Array  # of the features that it reads
    scaler: Scaler
    fit: RestartedRLS
    chosen: Array  # scratch: those features

    def fit_and_vote(self, steps: Steps, X: Array, told: Array, memos: Array, at: int) -> None:
        """Take the steps, and write the votes into the memos' row `at`."""
        query = self.fit.rls.query
        for step in range(len(steps.asks)):
            row, label = steps.asks[step], steps.tells[step]
            x = X[row] if row != NONE else told[label]
            for j in range(len(self.positions)):
                self.chosen[j] = x[self.positions[j]]
            query[0] = 1.0
            self.scaler.scale_row(self.chosen, query[1:])
            if row != NONE:
                self.fit.vote(memos[steps.ask_slots[row], at])
            if label != NONE:
                self.fit.learn_query(steps.labels[label])
                self.scaler.observe(self.chosen)

    def state(self) -> State:
        return {"scaler": self.scaler.state(), "fit": self.fit.state()}


def new_local_rls(schema: Schema) -> LocalRLS:
    """Build the expert. Of too many features it reads the last, among which are the series' own."""
    positions = np.arange(schema.n_features)[-MAX_DIRECT:]
    return LocalRLS(
        positions=positions,
        scaler=new_scaler(len(positions)),
        fit=restarted_rls(1 + len(positions), schema.target, RIDGE, hddm_a()),
        chosen=np.zeros(len(positions)),
    )
