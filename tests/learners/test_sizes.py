"""The metric `model_bytes`."""

import sys

import numpy as np
import pytest
from helpers import make_learner, model_config

from brstudy.learners.trivial import NoChange
from brstudy.schema import Schema


@pytest.mark.parametrize("engine", ["numba", "torch"])
def test_brs_size_is_that_of_its_weights_and_its_inverse(engine):
    config = model_config("br", "width=256", "depth=9", f"engine={engine}")
    n_numbers = 8 * 256**2 + 256**2  # the hidden layers, and least squares' matrix
    assert 1 < make_learner(config, Schema(4, 2)).learner.n_bytes() / (4 * n_numbers) < 1.4


def test_a_learners_own_attributes_count_once_and_its_events_do_not():
    learner = NoChange(Schema(4, 2))
    learner.events += [None] * 100_000
    learner.table = learner.same_table = np.zeros(10_000)
    learner.rule = lambda x: x
    assert learner.n_bytes() == pytest.approx(80_000, abs=2000)


def test_a_learner_that_holds_a_generator_has_no_size():
    learner = NoChange(Schema(4, 2))
    learner.source = (line for line in sys.path)
    assert learner.n_bytes() is None
