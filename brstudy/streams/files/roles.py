"""What the user said of a file's columns and rows."""

from dataclasses import dataclass, field
from typing import Literal

from brstudy.tabular.raw import Key

OrderSetting = Literal["time", "file"] | None  # dataset.order
RepeatsSetting = Literal["drop", "keep"] | None  # dataset.repeats


@dataclass
class Roles:
    target: Key
    time: list[Key] = field(default_factory=list)
    label_time: Key | None = None
    order: OrderSetting = None
    repeats: RepeatsSetting = None
    bands: list[float] = field(default_factory=list)
    drop: list[Key] = field(default_factory=list)
    categorical: list[Key] = field(default_factory=list)
    keep: list[Key] = field(default_factory=list)
    entity: list[Key] | None = None  # None lets it be found; an empty list means none
    text: list[Key] = field(default_factory=list)
