"""The top-level, `study` and `executor` settings: their names, types and ranges."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Final, Literal

from annotated_types import Ge, Gt, Le, MinLen

from brstudy.errors import UserError
from brstudy.support import durations
from brstudy.support.settings import Fraction, Offset, Size

MAX_SEEDS = 10_000
AUTO: Final = "auto"  # the number of seeds or trials follows from each stream's length
LOSS: Final = "loss"  # as an objective: the log loss of classes, or the RMSE of a quantity
MOST_AUTO_SEEDS, MOST_AUTO_TRIALS = 3, 16
Names = Annotated[list[str], MinLen(1)]


@dataclass
class TopLevel:
    name: str | int = "adhoc"
    seed: Offset = 0
    workers: Annotated[int, Ge(1), Le(1024)] | None = None
    report: bool = True
    reuse: bool = True


@dataclass
class ExecutorOptions:
    kind: Literal["local", "dask"] = "local"
    address: str | None = None


@dataclass
class StudyOptions:
    datasets: Annotated[list[str | dict[str, Any]], MinLen(1)] | None = None
    models: Names | None = None
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    seeds: Annotated[int, Ge(1), Le(MAX_SEEDS)] | Literal["auto"] = 1
    grid: dict[str, Any] = field(default_factory=dict)
    points: list[dict[str, Any]] = field(default_factory=list)
    n_trials: Size | Literal["auto"] | None = None
    n_points: Size | None = None
    space: dict[str, Any] = field(default_factory=dict)
    # None and `LOSS` give way to a metric of the datasets' task.
    objective: str | Names | None = None
    sampler: Literal["tpe", "random"] | dict[str, Any] = "tpe"
    pruner: Literal["none", "halving", "median", "wilcoxon"] | None = "none"
    batch_size: Annotated[int, Ge(1), Le(1024)] = 4
    time_budget: Annotated[float, Gt(0)] | str | None = None  # seconds, or a duration
    shared: bool = False
    race: bool = False
    incumbent: str | None = None
    tuning_fraction: Fraction = 0.3
    check_fraction: Fraction | None = None
    save_model: bool = False
    notebook: str | None = None

    @property
    def objectives(self) -> list[str]:
        if self.objective is None:
            return []
        return [self.objective] if isinstance(self.objective, str) else self.objective

    @property
    def budget_seconds(self) -> float | None:
        if not isinstance(self.time_budget, str):
            return self.time_budget
        seconds = durations.seconds_in(self.time_budget)
        if not seconds:
            raise UserError(
                f"study.time_budget={self.time_budget} is neither a number of seconds nor a "
                f"duration such as {durations.EXAMPLES}."
            )
        return seconds
