"""What following a stated decision would have gained over the best trivial rule."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from brstudy.analysis.statistics import Interval, difference
from brstudy.decision import ClassCosts, Decision, ErrorCosts, FlagShare
from brstudy.evaluation.metrics import LEARNER, METRICS
from brstudy.evaluation.task import Metric
from brstudy.evaluation.trace import trace_of
from brstudy.reports.findings.answer import Caution
from brstudy.reports.findings.decisions import forecasts
from brstudy.reports.findings.errors import reported, with_places
from brstudy.reports.findings.leaderboards import Leaderboard, leaderboards
from brstudy.reports.findings.wording import amount, in_unit, percent
from brstudy.reports.results import StudyResults
from brstudy.reports.tables import Table

FEWEST_MONTHS = 3
MOST_SHOWN = 60  # periods


class Gain(NamedTuple):
    metric: Metric
    own: float
    trivial: float
    rule: str  # the best trivial one, in words
    margin: Interval  # higher is better


def decision_of(board: Leaderboard) -> Decision | None:
    return board.facts.target.decision


def constant_rules(board: Leaderboard, metric: Metric) -> dict[str, pd.DataFrame]:
    """Return the scores of the rules that need no baseline's run, by their words."""
    decision = decision_of(board)
    if isinstance(decision, FlagShare) and metric.name == "recall":
        return {"flagging as many rows at random": _scores(board, "flagged")}
    if isinstance(decision, ClassCosts) and metric.name == "cost":
        n_classes = board.facts.n_classes
        counts = np.bincount(reported(board)["label"], minlength=n_classes)
        answer = board.facts.class_name(int((counts @ decision.matrix(n_classes)).argmin()))
        return {f"always answering '{answer}'": _scores(board, "constant_cost")}
    if isinstance(decision, ErrorCosts) and metric.name == "cost":
        return _constant_amount(board, decision)
    return {}


def gain_of(board: Leaderboard) -> Gain | None:
    if (decision := decision_of(board)) is None:
        return None
    metric = METRICS[decision.metrics[0]]
    rules = constant_rules(board, metric)
    for name, words in board.facts.task.baselines.items():
        rules[f"deciding by {words} ({name})"] = _scores(board, metric.name, name)
    rule = max(rules, key=lambda rule: metric.sign * rules[rule][0].mean())
    own = _scores(board, metric.name)
    margin = difference(metric.sign * own, metric.sign * rules[rule]).interval()
    return Gain(metric, own[0].mean(), rules[rule][0].mean(), rule, margin)


def gain_findings(board: Leaderboard) -> list[str]:
    gain = gain_of(board)
    if gain is None or np.isnan(gain.own):
        return []
    is_share = isinstance(decision_of(board), FlagShare)
    return [_catch(board, gain) if is_share else _saving(board, gain)]


def rule_findings(board: Leaderboard) -> list[str]:
    """Say how the winner follows any stated decision."""
    decision = decision_of(board)
    if isinstance(decision, FlagShare):
        return [_share_held(board, decision)]
    if isinstance(decision, ErrorCosts):
        return [_shifted_answers(board, decision)]
    return _cost_threshold(board, decision) if decision else []


def flags_table(study: StudyResults) -> Table | None:
    periods = {
        board.dataset: _by_period(board, decision)
        for board in leaderboards(study)
        if isinstance(decision := decision_of(board), FlagShare)
    }
    if not periods:
        return None
    data = pd.concat(periods, names=["dataset"]).reset_index(0).reset_index(drop=True)
    rows = data.groupby("dataset", sort=False).head(MOST_SHOWN)
    shown = rows[["dataset", "period"] if len(study.datasets) > 1 else ["period"]].copy()
    shown["samples"] = rows["n_samples"].map("{:,}".format)
    for name in ("flagged", "caught", "precision"):
        shown[f"{name} %"] = rows[name].map(percent)
    caption = (
        "The winner's first seed along the whole stream: the share of the samples that it flagged, "
        "of the positive class that it caught, and of its flags that were right."
    )
    return Table("flags", caption, data, shown, title="Flags over time", n_rows=len(data))


def _constant_amount(board: Leaderboard, decision: ErrorCosts) -> dict[str, pd.DataFrame]:
    """Score the one answer that would have been cheapest for all the reported samples."""
    study, winner = board.study, board.ranked[0]
    own = _scores(board, "cost")
    rows, answers = [], []
    for run_id in board.runs(winner)["run_id"]:
        samples = study.trace(run_id, ["label", "mode"])[board.first_reported :]
        answers.append(np.quantile(samples["label"], decision.quantile, method="inverted_cdf"))
        trace = trace_of(samples.assign(prediction=answers[-1]))
        scores = study.task_of(winner).scores(
            trace, range(len(samples)), [METRICS["cost"]], by_stretch=own.shape[1] > 1
        )
        rows.append(scores["cost"])
    return {f"always answering {answers[0]:z,.4g}": pd.DataFrame(rows, own.index)}


def _saving(board: Leaderboard, gain: Gain) -> str:
    n_samples = len(reported(board))
    own, trivial = (in_unit(each, gain.trivial) for each in (gain.own, gain.trivial))
    mean, low, high = (in_unit(each, gain.trivial) for each in gain.margin[:3])
    total = in_unit(abs(gain.margin.mean) * n_samples, gain.trivial * n_samples)
    text = (
        f"At your costs, its answers would have cost {own} per row, against {trivial} for the best "
        f"trivial rule, {gain.rule}."
    )
    if own == trivial:
        return f"{text} That saves nothing."
    if gain.margin.mean < 0:
        return f"{text} That saves nothing: it costs {total} more on these {n_samples:,} samples."
    doubt = "" if gain.margin.low > 0 else " That saving is within noise."
    return (
        f"{text} That saves {gain.margin.mean / gain.trivial:.0%}: {mean} per row (95% interval "
        f"{low} to {high}), or {total} on these {n_samples:,} samples.{doubt}"
    )


def _catch(board: Leaderboard, gain: Gain) -> str:
    positive = board.facts.positive_class
    n_events = int((reported(board)["label"] == positive).sum())
    low, high = (f"{each * n_events:z,.0f}" for each in gain.margin[1:3])
    n_more = round(gain.margin.mean * n_events)
    text = (
        f"Its flags would have caught {amount(gain.own, gain.metric)} of the {n_events:,} samples "
        f"of '{board.facts.class_name(positive)}', against {amount(gain.trivial, gain.metric)} for "
        f"the best trivial rule, {gain.rule}."
    )
    if n_more <= 0:
        return f"{text} That gains nothing."
    doubt = "" if gain.margin.low > 0 else " That gain is within noise."
    return f"{text} That is {n_more:,} more (95% interval {low} to {high}).{doubt}"


def _share_held(board: Leaderboard, decision: FlagShare) -> str:
    periods = _by_period(board, decision)
    whole = periods[periods["n_samples"] >= periods["n_samples"].median() / 2]
    unit = "months" if _has_months(board, decision) else f"stretches of {decision.period:,} samples"
    shares = whole["flagged"]
    which = f"the stream's {len(whole):,} {unit}"
    if len(whole) < len(periods):
        which = f"the {len(whole):,} {unit} that have at least half the usual samples"
    text = (
        f"The model moves its threshold so that {100 * decision.share:g}% of the rows are flagged. "
        f"In {which}, it flagged from {shares.min():.1%} to {shares.max():.1%} of the samples."
    )
    overall = np.average(periods["flagged"], weights=periods["n_samples"])
    if not math.isclose(overall, decision.share, rel_tol=0.05):
        text += " Any rows without a label count towards the share, but are no samples."
    return text


def _cost_threshold(board: Leaderboard, decision: ClassCosts) -> list[str]:
    found = forecasts(board)
    if found is not None and np.isin(found.probabilities, [0, 1]).all():
        return [
            Caution("The winner gives no probabilities, so your costs change none of its answers.")
        ]
    if board.facts.n_classes != 2:
        return ["The model gives each row the answer with the least expected cost."]
    positive = board.facts.positive_class
    other = 1 - positive
    matrix = decision.matrix(2)
    miss = matrix[positive, other] - matrix[positive, positive]
    false_alarm = matrix[other, positive] - matrix[other, other]
    samples = reported(board)
    is_flagged, is_event = samples["prediction"] == positive, samples["label"] == positive
    name = f"'{board.facts.class_name(positive)}'"
    text = (
        f"The model answers {name} where its probability is above "
        f"{false_alarm / (false_alarm + miss):.3g}. That flags {is_flagged.mean():.1%} of these "
        "samples"
    )
    if not (is_flagged.any() and is_event.any()):
        return [f"{text}."]
    return [
        f"{text} and catches {is_flagged[is_event].mean():.0%} of {name}; "
        f"{is_event[is_flagged].mean():.1%} of the flags are right."
    ]


def _shifted_answers(board: Leaderboard, decision: ErrorCosts) -> str:
    samples = reported(board)
    return (
        f"At these costs, the cheapest answer is too low for {1 - decision.quantile:.0%} of the "
        f"rows at most. The model's was for {(samples['label'] > samples['prediction']).mean():.0%}"
        " of these samples. The other scores are those of these shifted answers too."
    )


def _by_period(board: Leaderboard, decision: FlagShare) -> pd.DataFrame:
    samples = with_places(board)
    if _has_months(board, decision):
        periods = _times(samples).dt.strftime("%Y-%m")
    else:
        starts = samples.index // decision.period * decision.period
        periods = pd.Series([f"from sample {start + 1:,}" for start in starts], samples.index)
    is_flagged, is_event = (samples[name] == decision.positive for name in ("prediction", "label"))
    counts = {
        "n_samples": 1,
        "flags": is_flagged,
        "events": is_event,
        "hits": is_flagged & is_event,
    }
    sums = pd.DataFrame(counts).groupby(periods.rename("period"), sort=False).sum()
    return pd.DataFrame(
        {
            "n_samples": sums["n_samples"],
            "flagged": sums["flags"] / sums["n_samples"],
            "caught": sums["hits"] / sums["events"],
            "precision": sums["hits"] / sums["flags"],
        }
    ).reset_index()


def _has_months(board: Leaderboard, decision: FlagShare) -> bool:
    """Tell whether the stream has several months, and the user has named no other period."""
    samples = with_places(board)
    if "time" not in samples or board.study.trainer(board.ranked[0])["flag_period"] is not None:
        return False
    n_months = _times(samples).dt.to_period("M").nunique()
    return bool(n_months >= FEWEST_MONTHS and decision.share * len(samples) / n_months >= 1)


def _times(samples: pd.DataFrame) -> pd.Series:
    return pd.to_datetime(samples["time"].where(np.isfinite(samples["time"])), unit="s")


def _scores(board: Leaderboard, metric: str, who: str = LEARNER) -> pd.DataFrame:
    return board.scores(board.ranked[0], metric, who)
