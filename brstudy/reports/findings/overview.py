"""What every report has: its streams, its gaps, and a table of scores."""

import pandas as pd

from brstudy.evaluation.metrics import METRICS
from brstudy.reports.findings.conditions import scored_rows, whole_scope
from brstudy.reports.findings.task_wording import baseline_methods, task_wording
from brstudy.reports.findings.wording import NONE, amount, mean_cell, numbers, summarise, with_unit
from brstudy.reports.results import RunStatus, StudyResults, finished
from brstudy.reports.scores import best_baseline_score
from brstudy.reports.tables import Table
from brstudy.study.manifest import Phase
from brstudy.support.words import counted, listed


def caveats(study: StudyResults) -> list[str]:
    """Say what is missing from the results."""
    runs = study.runs
    lines = []
    for name, dataset in study.datasets.items():
        if ((runs["dataset"] == name) & (runs["status"] == RunStatus.NO_DATA)).any():
            lines.append(f"No data for {name}: {dataset.missing} A rerun fills in its rows.")
    for name, reason in study.manifest.missing_models.items():
        lines.append(f"{name} was left out: {reason}")
    saving = runs[runs["phase"] == Phase.MODEL]
    runs = runs[runs["phase"] != Phase.MODEL]
    for run in saving[saving["status"] == RunStatus.FAILED].itertuples():
        where = f" for {run.dataset}" if len(study.datasets) > 1 else ""
        lines.append(f"{run.model} was not saved{where}: {run.reason}.")
    if n_failed := int((runs["status"] == RunStatus.FAILED).sum()):
        reason = runs.loc[runs["status"] == RunStatus.FAILED, "reason"].mode()[0]
        lines.append(
            f"{n_failed} of {len(runs)} runs failed and are in no mean. Most often: {reason}"
        )
    done = finished(study.final)
    if undefined := listed(done.loc[done[study.objective.name].isna(), "model"].unique()):
        lines.append(
            f"{study.objective.name} is undefined in runs of {undefined}.{why_undefined(study)}"
        )
    if study.manifest.out_of_time:
        n_trials = len(study.sampled_trials)
        after = f" after {counted(n_trials, 'trial')} in all" if study.is_search else ""
        lines.append(f"The time budget ran out{after}. The same command goes on from there.")
    elif not study.manifest.finished or (study.runs["status"] == RunStatus.PENDING).any():
        lines.append("The study is not complete. Its command runs the rest.")
    return lines


def why_undefined(study: StudyResults) -> str:
    """Say why the objective may be undefined, with a leading space so as to follow a sentence.

    Only the metrics of drifts have a common cause. For a pooled metric, the text is empty.
    """
    if study.objective.pooled:
        return ""
    return (
        " It needs a known drift among the samples that are scored or tuned on. River's and MOA's "
        "learners do not report their alarms."
    )


def datasets_table(study: StudyResults) -> Table:
    """List the streams. A dataset has a row for each form that the study's settings give it."""
    runs = study.compared
    wording = task_wording(study)
    streams = [study.stream(trial) for trial in runs["trial"]]
    facts = pd.DataFrame([vars(each) | vars(each.target) for each in streams], runs.index)
    columns = ["n_samples", "n_features", *wording.target_columns, "drift_kind", "n_drifts"]
    baselines = [study.task.baseline_metric(name) for name in study.task.baselines]
    keys = pd.concat([runs["dataset"], facts[columns].astype({"n_drifts": "Int64"})], axis=1)
    per_run = pd.concat([keys, runs[baselines]], axis=1)
    groups = per_run.groupby(list(keys), sort=False, dropna=False)
    data = groups[baselines].mean().reset_index()
    shown = pd.DataFrame(
        {
            "stream": data["dataset"],
            "samples": data["n_samples"].map("{:,}".format),
            "features": data["n_features"],
            **{title: data[name] for name, title in wording.target_columns.items()},
            "drift": data["drift_kind"],
            "true drifts": [NONE if pd.isna(n) else str(n) for n in data["n_drifts"]],
        }
    )
    for name in study.task.baselines:
        column = study.task.baseline_metric(name)
        shown[wording.baseline_titles[name]] = numbers(study, data, column, study.score.name)
    caption = f"The streams, with {wording.baselines_caption}."
    scope = f"with the baselines {whole_scope(study)}" if whole_scope(study) else ""
    return Table("datasets", caption, data, shown, title="Streams", scope=scope)


def failures_table(study: StudyResults) -> Table | None:
    failed = study.runs[study.runs["status"] == RunStatus.FAILED]
    if failed.empty:
        return None
    data = failed[["dataset", "model", *study.axes, "seed", "reason"]]
    caption = counted(len(data), "failed run")
    caption += "; the first 20 are shown." if len(data) > 20 else "."
    shown = data.head(20).astype(object).fillna(NONE)
    return Table("failures", caption, data, shown, title="Failed runs")


_RUN_TITLES = {"n_drifts": "alarms", "n_switches": "switches", "samples_per_second": "samples/s"}


def scores_table(study: StudyResults) -> Table:
    keys = ["dataset", "learner"]
    score = study.score.name
    wording = task_wording(study)
    titles = wording.metric_titles | _RUN_TITLES
    yardstick = wording.yardstick
    baseline = study.task.baseline_metric(yardstick.name)
    data = summarise(study.final, keys, score, study)
    groups = study.final.groupby(keys)
    rivals = groups[[study.task.baseline_metric(name) for name in yardstick.among(study)]].mean()
    means = groups[[*titles, "cpu_seconds"]].mean()
    means.insert(len(titles), baseline, study.score.sign * (study.score.sign * rivals).max(axis=1))
    data = data.join(means, on=keys)
    shown = data[keys].copy()
    shown[with_unit(score)] = [mean_cell(study, row, score) for row in data.itertuples()]
    shown[wording.baseline_titles[yardstick.name]] = numbers(study, data, baseline, score)
    for metric, title in titles.items():
        shown[title] = numbers(study, data, metric, metric)
    caption = f"Means over seeds. {wording.scores_caption}"
    if yardstick.name not in study.task.baselines:
        caption += f" {yardstick.subject} is given by its {study.score.title}."
    caption += f" {scored_rows(study)}"
    data = data.rename(columns={"mean": score})
    return Table("scores", caption, data, shown, title="Scores", scope=whole_scope(study))


def run_findings(study: StudyResults) -> list[str]:
    score = study.score
    names = {study.task.baseline_metric(name): name for name in study.task.baselines}
    columns = list(dict.fromkeys([score.name, *study.objectives, *names]))
    groups = study.final.groupby(["dataset", "learner"], sort=False)
    means = groups[columns].mean().astype(float)
    lines = []
    for _, row in means.dropna(subset=score.name).head(12).reset_index().iterrows():
        runs = groups.get_group((row["dataset"], row["learner"]))
        best = str((score.sign * row[list(names)].astype(float)).idxmax())
        sizes = {name: study.size_of(name, row["dataset"]) for name in columns}
        sentence = task_wording(study).run_sentence.format(
            learner=row["learner"],
            score=amount(row[score.name], score, sizes[score.name]),
            method=baseline_methods(study.stream(runs["trial"].iloc[0]).task)[names[best]],
            baseline=amount(row[best], score, sizes[best]),
        )
        others = [METRICS[name] for name in study.objectives if name != score.name]
        also = listed(
            f"{amount(row[each.name], each, sizes[each.name])} {each.title}" for each in others
        )
        if study.objective in study.task.stated_metrics:
            lines.append(_decision_sentence(study, finished(runs), sizes[study.objective.name]))
        else:
            lines.append(f"On {row['dataset']}, {sentence}." + (f" It has {also}." if also else ""))
        lines += task_wording(study).run_remarks(study, finished(runs))
    return lines


def _decision_sentence(study: StudyResults, runs: pd.DataFrame, size: float) -> str:
    """Give a run's score by its stated decision, for which it gives up some of the plain score."""
    metric, first = study.objective, runs.iloc[0]
    own = amount(runs[metric.name].mean(), metric, size)
    best = best_baseline_score(study, runs, metric.name, study.task.baselines)
    return (
        f"On {first['dataset']}, {first['learner']} has {own} {metric.title}; the best baseline, "
        f"under the same decision, has {amount(best, metric, size)}."
    )
