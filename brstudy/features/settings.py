"""The `features` settings."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge, Le, Len

Span = Annotated[float, Ge(1), Le(1e9)]
Spans = Annotated[list[Span], Len(1, 16)]


@dataclass(frozen=True)
class FeatureSettings:
    """A span is the number of rows or labels over which an average fades."""

    kind: Literal["none", "history"] = "none"
    row_span: Span = 64.0
    label_spans: Spans = field(default_factory=lambda: [1.0, 8.0, 64.0, 512.0])
    category_spans: Spans = field(default_factory=lambda: [16.0, 256.0])
    shrinkage: Annotated[float, Ge(0.01), Le(1e6)] = (
        3.0  # labels' worth, towards the overall shares
    )
