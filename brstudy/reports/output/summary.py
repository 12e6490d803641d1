"""A study's main tables, answers and next steps, which the terminal shows when it ends."""

from collections.abc import Callable, Sequence

from brstudy.reports.findings import (
    comparison,
    drift_response,
    importance,
    overview,
    search,
    sensitivity,
    shared,
)
from brstudy.reports.findings.answer import Answer, Step
from brstudy.reports.findings.baseline_warning import baseline_warnings
from brstudy.reports.findings.leaks import leak_warnings
from brstudy.reports.findings.next_steps import (
    CHOOSE_STEP,
    SEARCH_STEP,
    latex_step,
    model_steps,
    rerun_step,
)
from brstudy.reports.findings.saved_winners import saved_winner_steps
from brstudy.reports.output.notebooks import notebook_name, suited_notebook
from brstudy.reports.results import RunStatus, StudyResults
from brstudy.reports.tables import Table
from brstudy.study.manifest import Phase, TrialState


def main_tables(study: StudyResults) -> list[Table]:
    kind = _kind(study)
    if kind == "choose":
        from brstudy.reports.findings.standings import standings_table

        return [standings_table(study)]
    if kind == "tuned_comparison":
        tables = [comparison.objective_table(study), *search.held_out_tables(study)]
    elif kind == "search":
        tables = search.held_out_tables(study)
    else:
        table_of, _ = _HEADLINES[kind]
        tables = [table_of(study)]
    table = shared.shared_table(study)
    return [table, *tables] if table else tables


def answers_of(study: StudyResults) -> list[Answer]:
    kind = _kind(study)
    if kind == "choose":
        from brstudy.reports.findings.recommendation import answers

        return answers(study)
    if kind == "tuned_comparison":
        findings = comparison.comparison_findings(study) + search.tuning_findings(study)
    elif kind == "search":
        findings = search.search_findings(study)
    else:
        _, findings_of = _HEADLINES[kind]
        findings = findings_of(study)
    return [answer_from(study, shared.shared_findings(study) + findings)]


def answer_from(study: StudyResults, findings: Sequence[str]) -> Answer:
    """Return the findings as an answer, with the warning and the steps that every study gets."""
    answer = Answer.from_findings(findings)
    answer.steps = next_steps(study)
    if _kind(study) != "choose":  # a verdict sets its winner against the baselines itself
        answer.warnings = baseline_warnings(study) + answer.warnings
    return answer


def next_steps(study: StudyResults) -> list[Step]:
    """Say what to do with the study's results, and first with any saved models."""
    if _kind(study) == "choose":  # its findings give the settings and the ties
        saved = [step for dataset in study.datasets for step in model_steps(study, dataset)]
    else:
        saved = saved_winner_steps(study)
    steps = [*saved, rerun_step(study)] if study.is_search else [*saved]
    steps.append(latex_step(study, main_tables(study)[0].name))
    if study.is_design:
        steps.append(SEARCH_STEP)
    elif _kind(study) == "run" and not saved:
        steps.append(CHOOSE_STEP)
    return steps


def _kind(study: StudyResults) -> str:
    """Return the bundled notebook that the study has, or that would suit it."""
    kind = notebook_name(study)
    return kind if kind in (*_HEADLINES, "search", "choose") else suited_notebook(study)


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


def summary(study: StudyResults, tables: list[Table], answers: list[Answer]) -> str:
    lines = [f"\n{table.text()}\n\n{table.caption}" for table in tables]
    leaks = leak_warnings(study, answers)
    lines += ["", *map(_warning, leaks.pop(None, []))]
    for answer in answers:
        lines += map(_warning, leaks.get(answer.dataset, []))
        lines += [*_answer_lines(answer), ""]
    lines += map(_warning, overview.caveats(study))
    return "\n".join(lines).rstrip()


def _answer_lines(answer: Answer) -> list[str]:
    lines = [answer.headline, *answer.ties, *answer.size, *answer.advice]
    lines += map(_warning, answer.warnings)
    for title, details in answer.details.items():
        lines += ["", f"{title}:", *(f"  {line}" for line in details)]
    if answer.steps:
        lines += ["", "What to do next:"]
    for step in answer.steps:
        lines += [f"  {step.text}", *(f"    {line}" for line in step.code.splitlines())]
    return lines


def _warning(text: str) -> str:
    return f"Warning: {text}"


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
