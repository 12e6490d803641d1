"""How the learners do on entities that are new to them, and on those that they know."""

import pandas as pd

from brstudy.evaluation.metrics import LEARNER, Part, metric_key
from brstudy.reports.findings.conditions import reported_samples
from brstudy.reports.findings.task_wording import task_wording
from brstudy.reports.findings.wording import NONE, numbers, with_unit
from brstudy.reports.results import StudyResults, finished
from brstudy.reports.scores import stored_parts
from brstudy.reports.tables import Table

_TITLES = {Part.NEW_ENTITIES: "new", Part.KNOWN_ENTITIES: "known"}


def entities_table(study: StudyResults) -> Table | None:
    """Return each learner's and baseline's scores by kind of entity, if any stream has entities."""
    metrics = [study.task.score, study.task.loss, *task_wording(study).entity_metrics]
    rows = []
    for run in finished(study.compared).itertuples():
        facts = study.stream(run.trial)
        if not facts.has_entities:
            continue
        names = {LEARNER: run.learner}
        # Without baselines of their own, the entities are followed by the common ones.
        names |= {name: name for name in facts.task.entity_baselines or facts.task.baselines}
        stored = study.metrics_of(run.run_id)
        for who, name in names.items():
            row = {"dataset": run.dataset, "learner": name, "is_baseline": who != LEARNER}
            for part, scores in stored_parts(study, run.run_id, run.trial, who).items():
                if part in _TITLES:
                    row[f"{part}/n_samples"] = stored[f"{part}/n_samples"]
                    row |= {metric_key(metric, part): scores[metric][0] for metric in metrics}
            rows.append(row)
    if not rows:
        return None

    columns = [f"{part}/{name}" for part in _TITLES for name in ("n_samples", *metrics)]
    keys = ["dataset", "learner"]
    per_run = pd.DataFrame(rows, columns=[*keys, "is_baseline", *columns])
    per_run["place"] = pd.factorize(per_run["dataset"])[0]
    per_run = per_run.sort_values(["place", "is_baseline"], kind="stable")
    data = per_run.groupby(keys, sort=False)[columns].mean().reset_index()
    shown = data[keys if data["dataset"].nunique() > 1 else keys[1:]].copy()
    for part, title in _TITLES.items():
        sizes = data[f"{part}/n_samples"]
        shown[f"{title}: samples"] = [NONE if pd.isna(n) else f"{n:,.0f}" for n in sizes]
        for metric in metrics:
            column = metric_key(metric, part)
            shown[f"{title}: {with_unit(metric)}"] = numbers(study, data, column, metric)
    samples = reported_samples(study)
    caption = (
        f"Means over the seeds, {samples}. A sample's entity is new until one of its labels has "
        f"come. {task_wording(study).entities_caption}"
    )
    return Table("entities", caption, data, shown, title="New and known entities", scope=samples)
