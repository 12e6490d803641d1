import pandas as pd
from helpers import SMALL

from brstudy import run_study
from brstudy.study.manifest import Phase, TrialEntry, TrialState
from brstudy.study.selection import standings


def trial(model, values, state=TrialState.COMPLETE):
    return TrialEntry("d", model, "s", Phase.GRID, None, state, values, {}, None, {}, values)


def test_later_objectives_and_then_the_studys_order_break_ties():
    trials = [
        trial("slow", [0.9, 5.0]),
        trial("failed", None, TrialState.FAILED),
        trial("fast", [0.9, 1.0]),
        trial("twin", [0.9, 1.0]),
        trial("poor", [0.8, 0.1]),
    ]
    assert standings(trials, ["accuracy", "cpu_seconds"]) == {"d": [2, 3, 0, 4]}


def test_the_report_and_the_saved_model_agree_on_a_tie(here):
    variants = "study.variants={z:{base:linear},a:{base:linear}}"
    arguments = [variants, "study.models=[majority,z,a]", "study.notebook=choose"]
    runs = run_study(*arguments, "study.save_model=true", *SMALL)
    assert list(pd.read_csv("reports/adhoc/standings.csv")["learner"]) == ["z", "a", "majority"]
    assert list(runs.query("phase == 'model'")["model"]) == ["z"]
