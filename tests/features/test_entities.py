"""The history of entities and of seasons, against pandas."""

import numpy as np
import pandas as pd
import pytest

from brstudy.features.entities import MAX_NUMBERS
from brstudy.features.keyed_means import OVERALL_MEMORY
from brstudy.features.label_vectors import OneHot
from brstudy.features.maker import FeatureMaker
from brstudy.features.settings import FeatureSettings
from brstudy.learners.steps import Steps
from brstudy.schema import GAP_CODE, Rows, Schema, Season

N = 3000
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "time": np.cumsum(RNG.integers(1, 4000, N)).astype(float),
        "shop": RNG.integers(1, 4, N),
        "item": RNG.integers(1, 3, N),
        "x": RNG.normal(5, 2, N),
        "label": RNG.integers(2, size=N),
    }
)
PAIR = ["shop", "item"]
HOURS = Season("day", 0.0, 3600.0, 24, by_entity=False)
OWN_DAYS = Season("week", 0.0, 86_400.0, 7, by_entity=True)


def new_maker(n_entities=6, simultaneous=False):
    schema = Schema(
        1,
        2,
        indicators=(0, 0),
        has_clock=True,
        entity=(0, 1),
        n_entities=n_entities,
        seasons=(HOURS, OWN_DAYS),
        simultaneous=simultaneous,
    )
    return FeatureMaker(schema, FeatureSettings("history", entity_spans=[1, 8], season_spans=[4]))


def block_of(name, frame=FRAME, **schema):
    maker = new_maker(**schema)
    rows = Rows.plain(*(frame[each].to_numpy().copy() for each in (["x"], PAIR, "time")))
    X, _ = maker.make(Steps.prompt(frame["label"].to_numpy().copy()), rows, standardise=False)
    widths = pd.Series([block.width for block in maker.blocks], maker.blocks._fields)
    return X[:, widths.cumsum()[name] - widths[name] : widths.cumsum()[name]]


def earlier_share(keys, span):
    """The share of class 1 among the earlier labels under the same keys, shrunk."""
    labels = FRAME["label"].astype(float)
    overall = labels.ewm(alpha=1 / OVERALL_MEMORY).mean().shift()
    own = labels.groupby(keys)
    weight = (1 - (1 - 2 / (span + 1)) ** own.cumcount()) * (span + 1) / 2
    share = own.transform(lambda each: each.ewm(span=span).mean().shift()).fillna(0)
    shrinkage = OneHot._field_defaults["own_shrinkage"]
    return (weight * share + shrinkage * overall) / (weight + shrinkage)


def test_a_number_is_compared_with_its_own_entitys_past():
    own = FRAME.groupby(PAIR)
    means = [own["x"].transform(lambda x, s=s: x.ewm(span=s).mean().shift()) for s in (6, 64)]
    expected = np.column_stack(
        [
            np.log1p(own.cumcount()),
            np.log1p(own["time"].diff()),
            own["x"].diff(),
            *(FRAME["x"] - mean for mean in means),
        ]
    )
    assert block_of("entity_changes")[1500:] == pytest.approx(expected[1500:], abs=2e-3)


def test_an_entitys_labels_are_its_own():
    expected = np.column_stack([earlier_share([FRAME["shop"], FRAME["item"]], s) for s in (1, 8)])
    assert block_of("entity_labels")[600:, :2] == pytest.approx(expected[600:], abs=1e-3)


def test_a_season_gives_the_labels_of_the_same_phase():
    moments = pd.to_datetime(FRAME["time"], unit="s").dt
    angle = 2 * np.pi * FRAME["time"] / 86_400
    own = earlier_share([FRAME["shop"], FRAME["item"], moments.day_of_week], 4)
    expected = np.column_stack([earlier_share(moments.hour, 4), own, np.sin(angle), np.cos(angle)])
    assert block_of("seasons")[600:] == pytest.approx(expected[600:], abs=1e-3)


@pytest.mark.parametrize("shop", [99, GAP_CODE])
def test_a_new_or_missing_entity_starts_from_what_the_others_have_shown(shop):
    frame = FRAME.assign(label=(np.arange(N) % 5 > 0).astype(int))
    frame.loc[N - 1, "shop"] = shop
    assert list(block_of("entity_labels", frame)[-1]) == pytest.approx([0.8, 0.8, 0], abs=0.01)


def test_rows_without_an_entity_are_not_taken_for_one():
    assert not block_of("entity_changes", FRAME.assign(shop=GAP_CODE))[:, 0].any()


def test_an_entitys_rows_of_one_time_see_only_its_earlier_times():
    frame = FRAME[:5].assign(shop=1, item=1, time=[0.0, 1, 1, 1, 2], x=[10.0, 11, 15, 12, 20])
    changes = block_of("entity_changes", frame, simultaneous=True)[1:, 2]
    assert list(changes) == [1, 5, 2, 20 - (11 + 15) / 2]


def test_a_spike_soon_leaves_an_entitys_long_mean():
    spiked = FRAME.copy()
    spiked.loc[1000, "x"] = 1e300
    found, clean = (block_of("entity_changes", each)[-500:] for each in (spiked, FRAME))
    assert found == pytest.approx(clean, abs=0.01)


def test_the_tables_do_not_grow_with_the_entities():
    blocks = new_maker(n_entities=10**9).blocks
    sizes = [blocks.entity_changes.records.size, blocks.entity_labels.means.sums.size]
    assert max(*sizes, blocks.seasons.means.sums.size) <= MAX_NUMBERS


def test_each_entity_learns_its_own_slope_whatever_its_size():
    sign, size = (-1) ** FRAME["shop"], 1000.0 ** FRAME["item"]
    labels = (sign * (FRAME["x"] - 5) > 0).astype(int)
    log_odds = block_of("entity_models", FRAME.assign(x=FRAME["x"] * size, label=labels))[:, 0]
    assert ((log_odds > 0) == labels)[1000:].mean() > 0.93
