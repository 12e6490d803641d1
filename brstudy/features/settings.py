"""The `features` settings."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge, Le, Len

Span = Annotated[float, Ge(1), Le(1e9)]
Spans = Annotated[list[Span], Len(1, 16)]


@dataclass(frozen=True)
class FeatureSettings:
    """Which features a learner gets, and how far back they look.

    Spans count rows or labels. As in pandas, the latest weighs 2 / (span + 1) in an average.
    """

    kind: Literal["none", "history"] = "none"
    row_span: Span = 64.0
    label_spans: Spans = field(default_factory=lambda: [1.0, 8.0, 64.0, 512.0])
    category_spans: Spans = field(default_factory=lambda: [16.0, 256.0])
    entity_spans: Spans = field(default_factory=lambda: [1.0, 3.0, 8.0, 32.0, 256.0])
    season_spans: Spans = field(default_factory=lambda: [1.0, 8.0])
    # A category's means are shrunk towards the overall ones, which count as so many labels.
    shrinkage: Annotated[float, Ge(0.01), Le(1e6)] = 3.0


def memory_of(span: float) -> float:
    """Return the sum of the weights in an average with this span, if the latest weighs 1."""
    return (span + 1) / 2
