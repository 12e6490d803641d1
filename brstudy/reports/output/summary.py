"""What the terminal shows when a study ends."""

from collections.abc import Callable

from brstudy.reports.findings import (
    comparison,
    drift_response,
    importance,
    overview,
    search,
    sensitivity,
    shared,
)
from brstudy.reports.findings.leaks import leak_warnings
from brstudy.reports.output.notebooks import notebook_name, suited_notebook
from brstudy.reports.results import RunStatus, StudyResults
from brstudy.reports.tables import Table
from brstudy.study.manifest import Phase, TrialState


def headline(study: StudyResults) -> tuple[list[Table], list[str]]:
    """Return the main tables and the findings."""
    kind = notebook_name(study)
    if kind == "choose":
        from brstudy.reports.findings.recommendation import recommendation, standings_table

        return [standings_table(study)], recommendation(study)
    if kind not in (*_HEADLINES, "search"):
        kind = suited_notebook(study)
    if kind == "tuned_comparison":
        tables = [comparison.objective_table(study), *search.held_out_tables(study)]
        findings = comparison.comparison_findings(study) + search.tuning_findings(study)
    elif kind == "search":
        tables = search.held_out_tables(study)
        findings = search.search_findings(study)
    else:
        table_of, findings_of = _HEADLINES[kind]
        tables = [table_of(study)]
        findings = findings_of(study)
    if table := shared.shared_table(study):
        return [table, *tables], shared.shared_findings(study) + findings
    return tables, findings


_HEADLINES: dict[
    str, tuple[Callable[[StudyResults], Table], Callable[[StudyResults], list[str]]]
] = {
    "run": (overview.scores_table, overview.run_findings),
    "sensitivity": (sensitivity.sensitivity_table, sensitivity.sensitivity_findings),
    "comparison": (comparison.objective_table, comparison.comparison_findings),
    "ablation": (comparison.ablation_table, comparison.ablation_findings),
    "drift_types": (drift_response.kinds_table, drift_response.kinds_findings),
    "design": (importance.design_table, importance.design_findings),
}


def summary(study: StudyResults, tables: list[Table], findings: list[str]) -> str:
    lines = [*leak_warnings(study), *findings, *overview.caveats(study)]
    parts = [f"\n{table.text()}\n\n{table.caption}" for table in tables]
    return "\n".join([*parts, "", *lines])


def total_failure(study: StudyResults) -> str | None:
    """Say why the study has no result at all, or return None if it has one."""
    runs = study.runs
    tuning = [trial.state for trial in study.trials if trial.phase == Phase.TUNING]
    if (study.final["status"] == RunStatus.FINISHED).any() and set(tuning) != {TrialState.FAILED}:
        return None
    reasons = runs["reason"].dropna()
    if (runs["status"] == RunStatus.FAILED).any():
        what = "trial" if (runs["status"] == RunStatus.FINISHED).any() else "run"
        commonest = reasons[runs["status"] == RunStatus.FAILED].mode()[0]
        return f"Every {what} failed. Most often: {commonest}"
    if set(tuning) == {TrialState.FAILED}:
        objectives = " or ".join(study.objectives)
        reason = overview.why_undefined(study)
        return f"Every trial failed: the objective {objectives} is NaN here.{reason}"
    return f"No run has finished. {reasons.iloc[0] if len(reasons) else 'Run the study again.'}"
