"""What the terminal shows when a study ends."""

from collections.abc import Callable

from brstudy.names import TUNING
from brstudy.reports import comparison, drift_response, overview, search, sensitivity
from brstudy.reports.export import Table
from brstudy.reports.notebooks import notebook_name, suited_notebook
from brstudy.reports.results import Study


def headline(study: Study) -> tuple[Table, list[str]]:
    """The main table and the findings."""
    kind = notebook_name(study)
    if kind == "choose":
        from brstudy.reports.recommendation import recommendation, standings_table

        return standings_table(study), recommendation(study)
    table, findings = _HEADLINES.get(kind) or _HEADLINES[suited_notebook(study)]
    return table(study), findings(study)


_HEADLINES: dict[str, tuple[Callable[[Study], Table], Callable[[Study], list[str]]]] = {
    "run": (overview.scores_table, overview.run_findings),
    "sensitivity": (sensitivity.sensitivity_table, sensitivity.sensitivity_findings),
    "comparison": (comparison.accuracy_table, comparison.comparison_findings),
    "ablation": (comparison.ablation_table, comparison.ablation_findings),
    "drift_types": (drift_response.kinds_table, drift_response.kinds_findings),
    "search": (search.held_out_table, search.search_findings),
}


def summary(study: Study, table: Table, findings: list[str]) -> str:
    return "\n".join(["", table.text(), "", table.caption, "", *findings, *overview.caveats(study)])


def total_failure(study: Study) -> str | None:
    """Why there is no result at all, if there is none."""
    runs = study.runs
    tuning = [trial["state"] for trial in study.trials if trial["phase"] == TUNING]
    if (study.final["status"] == "finished").any() and set(tuning) != {"failed"}:
        return None
    reasons = runs["reason"].dropna()
    if (runs["status"] == "failed").any():
        what = "trial" if (runs["status"] == "finished").any() else "run"
        return f"Every {what} failed. Most often: {reasons[runs['status'] == 'failed'].mode()[0]}"
    if set(tuning) == {"failed"}:
        return f"Every trial failed: the objective {' or '.join(study.objectives)} is NaN here."
    return f"No run has finished. {reasons.iloc[0] if len(reasons) else 'Run the study again.'}"
