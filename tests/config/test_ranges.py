"""Scales, steps and conditions of a search space."""

from collections import Counter

import numpy as np
import optuna
import pytest
from helpers import ROOT

from brstudy.config.definition import define
from brstudy.config.ranges import parse_range, sobol_points, suggest
from brstudy.errors import UserError

DETECTOR = "study.space.model.detector={type:categorical,choices:[hddm_a,none]}"
CALIBRATE = "study.space.model.calibrate={type:categorical,choices:[true,false],when:{%s}}"


def space_of(*arguments):
    return define(arguments, ROOT).sweeps[0].space


finite_ranges = pytest.mark.parametrize(
    ("spec", "values"),
    [
        ({"type": "int", "low": 16, "high": 64, "step": 16}, [16, 32, 48, 64]),
        ({"type": "float", "low": 0.1, "high": 0.4, "step": 0.1}, [0.1, 0.2, 0.3, 0.4]),
        ({"type": "int", "low": 1, "high": 4, "log": True}, [1, 2, 3, 4]),
    ],
)


@finite_ranges
def test_a_design_and_optuna_draw_the_same_values_as_often(spec, values):
    space = {"key": parse_range("key", spec)}
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    drawn = Counter(suggest(space, study.ask())["key"] for _ in range(1024))
    spread = Counter(point["key"] for point in sobol_points(space, 1024, 0))
    assert sorted(drawn) == sorted(spread) == values
    assert np.allclose([drawn[v] for v in values], [spread[v] for v in values], atol=50)


@finite_ranges
def test_a_value_is_found_again_at_its_share_of_the_range(spec, values):
    numbers = parse_range("key", spec)
    assert [numbers.at(numbers.share_of(value)) for value in values] == values


@finite_ranges
def test_a_range_holds_its_values_and_nothing_between_them(spec, values):
    numbers = parse_range("key", spec)
    assert numbers.values() == values
    assert all(value in numbers for value in values)
    assert np.mean(values[:2]) not in numbers


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"type": "int", "low": 0, "high": 9, "log": True}, "positive whole numbers"),
        ({"type": "int", "low": 1, "high": 9, "log": True, "step": 2}, "not both"),
        ({"type": "int", "low": 1, "high": 10, "step": 2}, "must lead from 1 to 10"),
        ({"type": "int", "low": 1, "high": 2, "step": 0.5}, "in whole numbers"),
        ({"type": "int", "low": 1, "high": 2, "log": "yes please"}, "true or false"),
        ({"type": "int", "low": 1, "high": 2, "when": "deep"}, "must look like"),
    ],
)
def test_an_impossible_range_is_refused(spec, message):
    with pytest.raises(UserError, match=message):
        parse_range("key", spec)


def test_a_key_is_drawn_only_under_its_condition():
    space = space_of(CALIBRATE % "detector:hddm_a", DETECTOR)
    for point in sobol_points(space, 16, 0):
        assert ("model.calibrate" in point) == (point["model.detector"] == "hddm_a")


def test_a_condition_on_a_fixed_key_holds_always_or_never():
    arguments = [CALIBRATE % "model.detector:[hddm_a,hddm_w]", DETECTOR]
    assert space_of(*arguments, "model.detector=hddm_w")["model.calibrate"].when == {}
    assert space_of(*arguments, "model.detector=none") == {}


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("detector:hddm_w", "never tried"),
        ("detektor:none", "model.detector"),
        ("calibrate:true", "circle"),
    ],
)
def test_a_mistaken_condition_is_refused(condition, message):
    with pytest.raises(UserError, match=message):
        space_of(CALIBRATE % condition, DETECTOR)


def test_a_range_of_fractions_for_a_whole_number_is_told_its_type():
    with pytest.raises(UserError, match="type: int, log: true"):
        space_of("study.space.model.width={type:log,low:16,high:128}")
