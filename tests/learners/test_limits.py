import tracemalloc

import pytest
from helpers import make_learner, model_config

from brstudy import run_study
from brstudy.errors import UserError
from brstudy.schema import Schema

HUGE = ["width=4096", "depth=64"]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, HUGE) for name in ("br", "ogd", "abr", "hbp", "oselm", "oledrvfl")),
        ("iadm", ["width=4096", "depth=12"]),
        ("adl", ["chunk_size=100000"]),
    ],
)
def test_a_learner_that_cannot_fit_is_refused_before_it_fills_memory(name, settings):
    config, schema = model_config(name, *settings), Schema(3000 if name == "adl" else 5, 2)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=r"GB; the limit is 2 GB\. Lower model\."):
            make_learner(config, schema)
        assert tracemalloc.get_traced_memory()[1] < 600e6
    finally:
        tracemalloc.stop()


def test_a_study_of_one_is_refused_before_it_writes_anything(here):
    with pytest.raises(UserError, match=r"would take 4\.2 GB"):
        run_study("model.width=4096", "model.depth=64")
    assert list(here.iterdir()) == []
