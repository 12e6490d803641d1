"""Reads the costs that a user has stated, by the names of the classes."""

from collections.abc import Mapping
from typing import Any

from brstudy.decision import ClassCosts, ErrorCosts
from brstudy.errors import UserError
from brstudy.support.words import listed, some
from brstudy.tabular.columns import TargetColumn

MISS, FALSE_ALARM = "miss", "false_alarm"
UNDER, OVER = "under", "over"
DEFAULT = "default"
LARGEST_COST = 1e15
StatedCosts = Mapping[Any, Any]  # by class: a cost, or the costs by answer


def require_numbers(stated: StatedCosts) -> None:
    if not stated:
        raise UserError(
            "trainer.costs is empty. Write it as 'trainer.costs={miss:9,false_alarm:1}'."
        )
    for cost in _all_costs(stated):
        if type(cost) not in (int, float) or not 0 <= cost <= LARGEST_COST:
            raise UserError(
                f"trainer.costs has {cost!r}, but a cost is a number from 0 to {LARGEST_COST:g}. "
                "Give a gain as the cost of each answer that forgoes it."
            )


def error_costs(stated: StatedCosts, coverage: float) -> ErrorCosts:
    is_complete = set(stated) == {UNDER, OVER}
    if not is_complete or any(isinstance(cost, Mapping) or cost <= 0 for cost in stated.values()):
        raise UserError(
            "For a quantity, trainer.costs says what each unit costs by which an answer is too low "
            "and too high, both above 0, as in 'trainer.costs={under:3,over:1}'."
        )
    costs = ErrorCosts(float(stated[UNDER]), float(stated[OVER]))
    needed = abs(2 * costs.quantile - 1)
    if needed > coverage + 1e-9:
        raise UserError(
            f"With these costs, {costs.quantile:.2%} of the labels should lie below the answer, "
            f"which is beyond the ends of {100 * coverage:g}% intervals. Set trainer.coverage to "
            f"{needed + 0.0005:.3f} or more; its limit is 0.999."
        )
    return costs


def class_costs(stated: StatedCosts, column: TargetColumn, positive: int) -> ClassCosts:
    """Return the costs of the column's classes. It passes over any others that are named.

    The start of a stream, on which a study tunes, may not have them all.
    """
    n_classes = column.target.n_classes
    if is_about_flags(stated, column):
        mistakes = [stated[MISS if c == positive else FALSE_ALARM] for c in range(n_classes)]
        return ClassCosts(tuple(map(float, mistakes)), (), float(min(mistakes)))

    by_class = _by_class(stated, column)
    default = _default_of(stated, column)
    if default is None:
        default = min((cost for cost in _all_costs(stated) if cost > 0), default=1.0)
    mistakes, exceptions = [], []
    for label in range(n_classes):
        own = by_class.get(label, default)
        if isinstance(own, Mapping):
            by_answer = _by_class(own, column)
            exceptions += [(label, answer, float(cost)) for answer, cost in by_answer.items()]
            own_default = _default_of(own, column)
            own = default if own_default is None else own_default
        mistakes.append(float(own))
    return ClassCosts(tuple(mistakes), tuple(sorted(exceptions)), float(default))


def require_whole_costs(stated: StatedCosts, column: TargetColumn) -> None:
    """Refuse costs that name no class of the whole stream, or that leave a mistake unpriced."""
    classes = column.classes
    if is_about_flags(stated, column):
        if len(classes) > 2:
            raise UserError(
                f"trainer.costs has {MISS} and {FALSE_ALARM}, which are for two classes. Give a "
                f"cost for each of these: {some(classes)}."
            )
        return
    _require_classes(stated, column)
    by_class = _by_class(stated, column)
    for label, name in enumerate(classes):
        own = by_class.get(label, {})
        if not isinstance(own, Mapping):
            continue
        _require_classes(own, column)
        priced = {label, *_by_class(own, column)}
        has_default = any(_default_of(each, column) is not None for each in (own, stated))
        if not has_default and len(priced) < len(classes):
            answer = next(each for c, each in enumerate(classes) if c not in priced)
            raise UserError(
                f"trainer.costs does not say what it costs to answer '{answer}' for a row of "
                f"'{name}'. Add that, or '{DEFAULT}' for all the other mistakes."
            )


def require_a_choice(costs: ClassCosts, column: TargetColumn) -> None:
    """Refuse costs under which one answer is the cheapest for every row."""
    matrix = costs.matrix(column.target.n_classes)
    always_best = (matrix == matrix.min(axis=1, keepdims=True)).all(axis=0)
    if always_best.any():
        answer = column.classes[int(always_best.argmax())]
        raise UserError(
            f"Under trainer.costs, no answer ever costs less than '{answer}', so a model has "
            "nothing to decide. Give each kind of mistake a cost above that of the right answer."
        )


def is_about_flags(stated: StatedCosts, column: TargetColumn) -> bool:
    are_numbers = not any(isinstance(cost, Mapping) for cost in stated.values())
    return set(stated) == {MISS, FALSE_ALARM} and are_numbers and len(_by_class(stated, column)) < 2


def _require_classes(stated: StatedCosts, column: TargetColumn) -> None:
    named = [name for name in stated if name != DEFAULT or _class_of(name, column) is not None]
    if strangers := [f"'{name}'" for name in named if _class_of(name, column) is None]:
        if len(column.classes) == 2 and {MISS, FALSE_ALARM} & set(named):
            raise UserError(f"trainer.costs needs {MISS} together with {FALSE_ALARM}, and no more.")
        is_yaml_word = {"'True'", "'False'"} & set(strangers)
        hint = " In a YAML file, put quotes around yes, no, on and off." if is_yaml_word else ""
        raise UserError(
            f"trainer.costs names {listed(strangers)}, but the classes are "
            f"{some(column.classes)}.{hint}"
        )
    if len(_by_class(stated, column)) < len(named):
        raise UserError(f"trainer.costs names one class twice, among {some(named)}.")
    if isinstance(stated.get(DEFAULT), Mapping) and DEFAULT not in named:
        raise UserError(f"In trainer.costs, '{DEFAULT}' must be one number.")


def _by_class(stated: StatedCosts, column: TargetColumn) -> dict[int, Any]:
    found = ((_class_of(name, column), cost) for name, cost in stated.items())
    return {label: cost for label, cost in found if label is not None}


def _class_of(name: Any, column: TargetColumn) -> int | None:
    return column.vocabulary.find(name)


def _default_of(stated: StatedCosts, column: TargetColumn) -> float | None:
    default = stated.get(DEFAULT)
    is_a_class = _class_of(DEFAULT, column) is not None or isinstance(default, Mapping)
    return None if is_a_class else default


def _all_costs(stated: StatedCosts) -> list[float]:
    rows = (own.values() if isinstance(own, Mapping) else [own] for own in stated.values())
    return [cost for row in rows for cost in row]
