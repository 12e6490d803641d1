"""Writes docs/api.md from the docstrings. `make docs` runs it."""

import ast
import doctest
import inspect
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import brstudy

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
<!-- `make docs` writes this page from the docstrings. Edit those, or docs/make_reference.py. -->

# API reference

These are the names that you call or subclass from Python. The [tutorial](tutorial.md) is the place
to start, and [Studies](studies.md#keys) lists the keys of the command line. Each example runs on
its own in an empty folder, and `...` at the end of its output stands for more of that."""
LONGEST_SIGNATURE = 88  # characters on one line


@dataclass
class Group:
    title: str
    introduction: str
    paths: list[str]  # by which users import its names


GROUPS = [
    Group(
        "Run a study and read its results",
        "A study is stored in `mlruns/` under the working directory, and its report in `reports/`.",
        [
            "brstudy.run_study",
            "brstudy.from_frame",
            "brstudy.load_results",
            "brstudy.load_curves",
            "brstudy.load_trace",
        ],
    ),
    Group(
        "Use a saved model",
        "A study with `study.save_model=true` saves its winner, and `load_model` returns that as "
        "an `OnlineModel`. [A model in service](serving.md) shows it at work.",
        ["brstudy.load_model", "brstudy.saved_models.online_model.OnlineModel"],
    ),
    Group(
        "Estimators for scikit-learn",
        "These offer [BR](learners.md#br) and [ABR](abr.md) without a study. They take rows of "
        "numbers, which they scale themselves, and NaN marks a gap.",
        [
            "brstudy.ABRClassifier",
            "brstudy.ABRRegressor",
            "brstudy.BRClassifier",
            "brstudy.BRRegressor",
        ],
    ),
    Group(
        "Estimators for River",
        "These offer the same learners one sample at a time. A sample is a dict of numbers, in "
        "which an absent feature is zero, and None or NaN marks a gap. New features and classes "
        "may appear at any time.",
        [
            "brstudy.RiverABRClassifier",
            "brstudy.RiverABRRegressor",
            "brstudy.RiverBRClassifier",
            "brstudy.RiverBRRegressor",
        ],
    ),
    Group(
        "Write a learner",
        "Subclass `RowLearner` or `Learner`, or wrap a model from River, to enter it in a study. "
        "[Architecture](architecture.md#a-learner) has a whole example with its config.",
        [
            "brstudy.learners.base.RowLearner",
            "brstudy.learners.base.Learner",
            "brstudy.learners.river.RiverLearner",
            "brstudy.learners.river.RiverRegressor",
        ],
    ),
    Group(
        "Change when BR switches",
        "A switch, given as `model.switch`, says when BR leaves recursive least squares (RLS) for "
        "online gradient descent (OGD). A drift detector, given as `model.detector`, says when it "
        "returns. See [Switches](research.md#switches).",
        [
            "brstudy.Switch",
            "brstudy.learners.detectors.hddm_a",
            "brstudy.learners.detectors.hddm_w",
            "brstudy.learners.detectors.periodic",
        ],
    ),
    Group(
        "Write a stream",
        "Subclass `GeneratedStream` for synthetic data with drifts, or `Stream` for anything else. "
        "[Architecture](architecture.md#a-stream) has a whole example with its config.",
        ["brstudy.streams.drift.GeneratedStream", "brstudy.streams.base.Stream"],
    ),
    Group(
        "Describe rows and labels",
        "A stream states its `Schema`, and a learner is built from it. Your own stream needs only "
        "`n_features`, and `n_classes` or `target`.",
        ["brstudy.schema.Schema", "brstudy.Classes", "brstudy.Quantity"],
    ),
]

# These classes also have members that only brstudy calls. Any other class shows all public ones.
MEMBERS_FOR_USERS = {
    "RowLearner": ["predict_one", "learn_one", "predict_proba"],
    "Learner": ["predict", "test_then_train", "predict_proba", "record", "n_bytes"],
    "RiverLearner": [],
    "RiverRegressor": [],
    "GeneratedStream": ["concept", "sample", "between"],
    "Stream": ["schema", "blocks", "load", "content", "drift_points", "arrays"],
    "Schema": [],
    "Classes": [],
    "Quantity": [],
}
MADE_BY_BRSTUDY = {"OnlineModel"}  # users neither import nor construct these


@dataclass
class Docstring:
    """A docstring in NumPy's style."""

    text: str
    sections: dict[str, str] = field(default_factory=dict)  # by title

    @classmethod
    def of(cls, owner: Any) -> "Docstring":
        text, *rest = re.split(r"(?m)^(\w+)\n-{3,}\n", inspect.getdoc(owner) or "")
        titles = rest[0::2]
        bodies = [body.strip() for body in rest[1::2]]
        return cls(text.strip(), dict(zip(titles, bodies, strict=True)))


def reference() -> str:
    blocks = [INTRODUCTION, contents()]
    for group in GROUPS:
        blocks += [f"## {group.title}", group.introduction]
        for path in group.paths:
            blocks += entry(path)
    return "\n\n".join(blocks) + "\n"


def contents() -> str:
    lines = ["| Purpose | Names |", "|---|---|"]
    for group in GROUPS:
        names = [path.rpartition(".")[2] for path in group.paths]
        links = ", ".join(f"[`{name}`](#{name.lower()})" for name in names)
        anchor = group.title.lower().replace(" ", "-")
        lines.append(f"| [{group.title}](#{anchor}) | {links} |")
    return "\n".join(lines)


def entry(path: str) -> list[str]:
    """Return the blocks of Markdown that describe a function, or a class with its members."""
    name = path.rpartition(".")[2]
    public = resolve_name(path)
    blocks = [f"### `{name}`"]
    if name not in MADE_BY_BRSTUDY:
        blocks.append(signature_block(path, public))
    blocks += description(public)
    if inspect.isclass(public):
        members = [member(public, each) for each in member_names(public)]
        if members:
            blocks += ["**Methods and properties**", "\n".join(members)]
    return blocks


def signature_block(path: str, function: Any) -> str:
    parameters = parameter_list(function)
    lines = [f"{path}({parameters})"]
    if len(lines[0]) > LONGEST_SIGNATURE:
        wrapped = textwrap.fill(parameters, LONGEST_SIGNATURE - 4)
        lines = [f"{path}(", textwrap.indent(wrapped, "    "), ")"]
    return "\n".join(["```text", *lines, "```"])


def parameter_list(function: Any) -> str:
    """Write parameters with their defaults. Their descriptions say more than annotations would."""
    stated = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in stated.parameters.values()
        if parameter.name not in ("self", "_")
    ]
    in_brackets = str(inspect.Signature(parameters))
    return in_brackets[1:-1].replace("'", '"')


def description(owner: Any) -> list[str]:
    docstring = Docstring.of(owner)
    blocks = [docstring.text]
    for title, body in docstring.sections.items():
        if title == "Examples":
            blocks.append(example(body, owner))
        elif title in ("Parameters", "Attributes"):
            blocks.append(table(title.removesuffix("s"), body))
        else:
            blocks += [f"**{title}**", body]
    return blocks


def table(heading: str, section: str) -> str:
    """Turn lines of names, each with an indented meaning below it, into a table."""
    lines = [f"| {heading} | Meaning |", "|---|---|"]
    for item in re.split(r"\n(?=\S)", section):
        names, _, meaning = item.partition("\n")
        quoted = ", ".join(f"`{name}`" for name in names.split(", "))
        cell = " ".join(meaning.split()).replace("|", r"\|")
        lines.append(f"| {quoted} | {cell} |")
    return "\n".join(lines)


def example(session: str, owner: Any) -> str:
    """Return an example with the imports that it needs outside the module of its owner."""
    source = "".join(each.source for each in doctest.DocTestParser().get_examples(session))
    nodes = list(ast.walk(ast.parse(source)))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    imported = {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    defined = owner.fget if isinstance(owner, property) else owner
    module = sys.modules[defined.__module__]
    needed = (used - imported) & vars(module).keys()
    imports = [f">>> {statement}" for statement in import_statements(needed, module)]
    return "\n".join(["```pycon", *imports, session, "```"])


def import_statements(names: set[str], module: ModuleType) -> list[str]:
    """Return the statements that import these names of a module, each from its public home."""
    statements = []
    by_home = defaultdict(list)
    for name in sorted(names):
        value = getattr(module, name)
        if inspect.ismodule(value):
            alias = "" if value.__name__ == name else f" as {name}"
            statements.append(f"import {value.__name__}{alias}")
        elif name in brstudy.__all__:
            by_home["brstudy"].append(name)
        else:
            by_home[getattr(value, "__module__", module.__name__)].append(name)
    for home, own_names in sorted(by_home.items()):
        statements.append(f"from {home} import {', '.join(own_names)}")
    return statements


def member_names(owner: type) -> Sequence[str]:
    if owner.__name__ in MEMBERS_FOR_USERS:
        return MEMBERS_FOR_USERS[owner.__name__]
    names = []
    for base in owner.__mro__:
        if not base.__module__.startswith("brstudy."):
            continue
        for name, value in vars(base).items():
            is_member = inspect.isfunction(value) or is_property(value)
            # scikit-learn adds methods of its own to each subclass.
            is_ours = is_property(value) or getattr(value, "__module__", "") == base.__module__
            if is_member and is_ours and not name.startswith("_") and name not in names:
                names.append(name)
    return names


def member(owner: type, name: str) -> str:
    """Return a method or a property as an item of a list."""
    value = getattr(owner, name)
    title = name if is_property(value) else f"{name}({parameter_list(value)})"
    if getattr(value, "__isabstractmethod__", False):
        heading = f"- **`{title}`** (a subclass must define it)"
    else:
        heading = f"- **`{title}`**"
    body = "\n\n".join(description(value))
    if not body:
        return heading
    return f"{heading}:\n{textwrap.indent(body, '  ')}"


def is_property(value: Any) -> bool:
    return isinstance(value, property | cached_property)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
