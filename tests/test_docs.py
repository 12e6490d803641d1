"""Executes the manual's worked examples, in order, from an empty directory."""

import doctest
import inspect
import json
import re
import sys
from pkgutil import resolve_name

import nbformat
import pytest
from helpers import ROOT, SMALL, follow
from nbclient import NotebookClient

import brstudy

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]


def test_the_tutorial(here):
    output = follow((ROOT / "docs/tutorial.md").read_text())
    assert (
        "3,000 samples" in output and "Use " in output and "found drift near sample 1,5" in output
    )
    assert output.count("['fault' 'ok']") == 3
    assert (here / "reports/choose/report.html").exists()
    answer = json.loads(re.search(r'{"labels".*?]}', output)[0])
    (interval,) = answer["intervals"]
    assert 100 < interval["low"] < answer["labels"][0] < interval["high"] < 108
    assert "a quantity in flow" in output and '{"n_new": 1}' in output


def test_the_examples_of_quantities(here):
    output = follow((ROOT / "docs/quantities.md").read_text())
    assert "rls ranks first in RMSE" in output and "Its 90% intervals held" in output


def test_the_examples_of_adding_a_learner_a_stream_and_a_study(here):
    output = follow((ROOT / "docs/architecture.md").read_text())
    assert all(f"\n{name} " in output for name in ("centroids", "tree", "br_tanh"))
    assert "tuning beat the defaults" in output and "failed" not in output


def test_from_a_switch_in_a_notebook_to_a_latex_table(here):
    page = (ROOT / "docs/research.md").read_text()
    cells = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    assert len("".join(cells).splitlines()) <= 40
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook).execute()
    printed = "".join(output["text"] for output in notebook.cells[-1].outputs)
    assert r"\begin{table}" in printed and r"river\_hat" in printed
    for row in re.findall(r"^\| \w+ \| \d.*\|$", page, re.M):
        assert all(number in printed for number in re.findall(r"[\d.]+", row)), row
    assert (here / "reports/adaptive/recorded_curves.pdf").exists()


def test_the_example_of_a_subclass(here):
    cell = {"__name__": "__main__"}
    exec(re.search(r"```py\n(.*?)```", (ROOT / "docs/research.md").read_text(), re.S)[1], cell)
    brstudy.run_study(
        *SMALL, "model.width=16", "model.decay=0.999", models={"own": cell["Decaying"]}
    )
    rates = brstudy.load_curves("adhoc", "lr")["value"]
    assert rates.iloc[-1] == pytest.approx(0.001 * 0.999**1450, rel=0.01)


PUBLIC = [
    *(f"brstudy.{name}" for name in brstudy.__all__),
    "brstudy.schema.Schema",
    "brstudy.streams.base.Stream",
    "brstudy.streams.drift.GeneratedStream",
    "brstudy.learners.base.Learner",
    "brstudy.learners.base.RowLearner",
    "brstudy.learners.river.RiverLearner",
    "brstudy.learners.river.RiverRegressor",
    *(f"brstudy.learners.detectors.{name}" for name in ("hddm_a", "hddm_w", "periodic")),
]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_explains_its_parameters(name):
    public = resolve_name(name)
    text = "".join(each.__doc__ or "" for each in getattr(public, "__mro__", [public]))
    documented = ", ".join(re.findall(r"(?m)^    ([a-z_, ]+)$", text)).split(", ")
    assert set(inspect.signature(public).parameters) <= set(documented)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_of_a_public_name_runs(here, name):
    public = resolve_name(name)
    names = dict(vars(sys.modules[public.__module__]))
    example = doctest.DocTestParser().get_doctest(public.__doc__, names, name, None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_to_one_of_its_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), (name, anchor)


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose_of(page))
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
