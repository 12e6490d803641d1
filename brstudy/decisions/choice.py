"""Which rule carries out a stated decision."""

from brstudy.decision import ClassCosts, ErrorCosts, FlagShare
from brstudy.decisions.amount import CheapestAmount
from brstudy.decisions.rules import CheapestClass, Rule
from brstudy.decisions.threshold import MovingThreshold
from brstudy.schema import Quantity, Schema


def rule_for(schema: Schema) -> Rule | None:
    """Return the rule, or None if the answer is simply the learner's prediction."""
    target = schema.target
    decision = target.decision
    if isinstance(decision, ClassCosts):
        return CheapestClass(decision, target.n_outputs)
    if isinstance(decision, FlagShare):
        return MovingThreshold(decision)
    if isinstance(decision, ErrorCosts) and isinstance(target, Quantity):
        return CheapestAmount(decision, target.coverage)
    return None
