"""Every bundled learner at a small size, and one stream to try them on."""

from functools import cache

import numpy as np
from helpers import ROOT, make_learner, model_config

from brstudy.config.catalog import config_files
from brstudy.streams.generators import RBF

NETWORK = ["depth=2", "width=40"]
BR = [*NETWORK, "block_size=20", "n_blocks=3", "delta=9"]
SETTINGS = {
    **dict.fromkeys(["abr", "rls", "ogd", "oselm", "olrvfl", "oledrvfl", "hbp"], NETWORK),
    "abr plain": [*NETWORK, "history=false"],
    "refit": ["n_trees=8", "min_leaf=5"],
    "refit once": ["n_trees=8", "min_leaf=5", "once=100"],
    "br": BR,
    "br calibrated": [*BR, "calibrate=true", "detector=hddm_w"],
    "br torch": [*BR, "engine=torch"],
    "br adwin": [*BR, "detector=river.drift.ADWIN"],
    "iadm": ["widths=[70,20]", "stage_length=110"],
    "adl": ["chunk_size=70", "lr=0.1"],
    "bels": ["chunk_size=30", "n_enhancements=5"],
    **{f"river_{name}": ["classifier.n_models=2"] for name in ("arf", "srp", "lb")},
    "br forgetting": [*BR, "forgetting=0.99"],
}
BLIND = ["no_change", "majority", "label_history"]
# MOA's need a Java machine, which one process cannot leave again: test_moa.py gives them their own.
NAMES = sorted(
    name for name in {*config_files("model", ROOT), *SETTINGS} if not name.startswith("moa_")
)
FOR_QUANTITIES_ONLY = ("running_mean", "last_day", "last_week", "last_year", "_regressor")
LEARNERS = [name for name in NAMES if not name.endswith(FOR_QUANTITIES_ONLY)]
UNSAVABLE = ["br torch", "br adwin", *(name for name in LEARNERS if name.startswith("river_"))]
STREAM = RBF(n_samples=500, concept_length=250, n_features=5, n_classes=3, n_centroids=6)
X, y = STREAM.arrays(3)
X[[20, 21, 300], [0, 0, 4]] = np.nan


@cache
def config(name):
    return model_config(name.split()[0], *SETTINGS.get(name, []))


def fresh(name, features="none"):
    return make_learner(config(name), STREAM.schema, features=features)


@cache
def reference(name):
    learner = fresh(name)
    return learner.test_then_train(X, y), learner.take_events()
