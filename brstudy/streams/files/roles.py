"""What the user said of a file's columns and rows."""

from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa

from brstudy.errors import UserError
from brstudy.tabular.raw import Key, RawTable

OrderSetting = Literal["time", "file"] | None  # dataset.order
RepeatsSetting = Literal["drop", "keep"] | None  # dataset.repeats
TaskSetting = Literal["classification", "regression"] | None  # dataset.task


@dataclass
class Roles:
    target: Key
    time: list[Key] = field(default_factory=list)
    label_time: Key | None = None
    order: OrderSetting = None
    repeats: RepeatsSetting = None
    task: TaskSetting = None
    bands: list[float] = field(default_factory=list)
    drop: list[Key] = field(default_factory=list)
    categorical: list[Key] = field(default_factory=list)
    keep: list[Key] = field(default_factory=list)
    entity: list[Key] | None = None  # None lets it be found; an empty list means none
    text: list[Key] = field(default_factory=list)


def refuse_conflicts(roles: Roles, table: RawTable) -> None:
    """Refuse an entity or a text that some other setting has taken, or that cannot be read."""
    taken = {
        "dataset.target": [roles.target],
        "dataset.time": roles.time,
        "dataset.label_time": [] if roles.label_time is None else [roles.label_time],
        "dataset.drop": roles.drop,
    }
    rivals = {
        "dataset.entity": (roles.entity or [], taken | {"dataset.text": roles.text}),
        "dataset.text": (roles.text, taken | {"dataset.categorical": roles.categorical}),
    }
    for setting, (keys, others) in rivals.items():
        for index in (table.find(key, setting) for key in keys):
            name = table.names[index]
            for other, its_keys in others.items():
                if index in (table.find(key, other) for key in its_keys):
                    raise UserError(f"{setting} and {other} both name '{name}'. Keep one.")
            if not holds_single_values(table.columns[index]):
                raise UserError(f"{setting} names '{name}', which holds no single values.")


def holds_single_values(column: pa.ChunkedArray) -> bool:
    return not (pa.types.is_nested(column.type) or pa.types.is_binary(column.type))
