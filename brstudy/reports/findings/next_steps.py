"""What a reader can do with a study's files, as lines to paste in its working directory."""

from brstudy.reports.findings.answer import Step
from brstudy.reports.output.folder import BEST
from brstudy.reports.results import StudyResults, finished
from brstudy.study.manifest import Phase
from brstudy.support.command_line import quoted, shell_command

CHOOSE_STEP = Step(
    "To find the best learner for a stream and save it, run +study=choose on that stream."
)
SAVE_STEP = Step("No model was saved. To get one, rerun with study.save_model=true.")
SEARCH_STEP = Step(
    "To tune the settings that matter, run the same study as a search: add study.n_points=null "
    "study.n_trials=50 and a new name= to its command."
)


def model_steps(study: StudyResults, dataset: str, name: str = "", remark: str = "") -> list[Step]:
    """Say where a dataset's model is and how to load and serve it, if one was saved.

    `name` takes the place of the model's own, and `remark` is a sentence about it.
    """
    runs = finished(study.runs)
    saved = runs[(runs["phase"] == Phase.MODEL) & (runs["dataset"] == dataset)]
    if saved.empty:
        return []
    file = study.model_folder(dataset).name
    path = _path(study, file)
    sentences = [f"{name or saved['model'].iloc[0]} is saved in {path}.", remark]
    place = " ".join([*filter(None, sentences), "Load it in Python:"])
    return [
        Step(place, f"from brstudy import load_model\nmodel = load_model({path!r})", file),
        Step("Or serve it over HTTP:", shell_command(["serve", path]), file),
    ]


def rerun_step(study: StudyResults) -> Step:
    command = shell_command([f"+study={quoted(_path(study, BEST))}"])
    return Step(f"The chosen settings are in {BEST}. Run them again:", command, BEST)


def latex_step(study: StudyResults, table: str) -> Step:
    file = f"{table}.tex"
    text = "Put the table in a paper (it needs booktabs and graphicx):"
    return Step(text, f"\\input{{{_path(study, file)}}}", file)


def _path(study: StudyResults, file: str) -> str:
    return (study.folder / file).relative_to(study.directory).as_posix()
