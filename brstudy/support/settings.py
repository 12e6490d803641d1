"""Value ranges for constructor arguments, and their check.

A constructor's annotations are the only statement of what its settings may be.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Annotated, Any, get_type_hints

from annotated_types import Ge, Gt, Le, Lt

from brstudy.errors import UserError, unknown

# Upper bounds are generous: they refuse what could only exhaust the machine.
Count = Annotated[int, Ge(1), Le(10**9)]
Offset = Annotated[int, Ge(0), Le(10**9)]
Size = Annotated[int, Ge(1), Le(100_000)]
Depth = Annotated[int, Ge(1), Le(64)]
Width = Annotated[int, Ge(1), Le(4096)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Probability = Annotated[float, Ge(0), Le(1)]
Fraction = Annotated[float, Gt(0), Lt(1)]

Settings = dict[str, Any]  # a constructor's arguments by name, as a config gives them
SUPPLIED = ("schema", "seed")  # passed by the study, never configured
_CACHE_SIZE = 64  # bounded, since a worker may import a user's class anew for each run


@lru_cache(maxsize=_CACHE_SIZE)
def parameters(target: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the settings that `target` takes by name, with those that it passes to its parents."""
    found: dict[str, inspect.Parameter] = {}
    for receiver in reversed(_receivers(target)):
        found |= own_parameters(receiver)
    return found


@lru_cache(maxsize=_CACHE_SIZE)
def own_parameters(target: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return {
        name: parameter
        for name, parameter in inspect.signature(target).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def takes_kwargs(target: Callable[..., Any]) -> bool:
    kinds = [each.kind for each in inspect.signature(target).parameters.values()]
    return inspect.Parameter.VAR_KEYWORD in kinds


def _receivers(target: Callable[..., Any]) -> list[Callable[..., Any]]:
    """Return `target`, and each further class whose constructor its `**kwargs` can reach."""
    bases = target.__mro__[:-1] if inspect.isclass(target) else ()
    with_constructor = [base for base in bases if "__init__" in vars(base)]
    receivers = [target]
    for base in with_constructor[1:]:
        if not takes_kwargs(receivers[-1]):
            break
        receivers.append(base)
    return receivers


@cache
def _adapter(target: Callable[..., Any], name: str) -> Any:
    from pydantic import ConfigDict, TypeAdapter

    owner = next((each for each in _receivers(target) if name in own_parameters(each)), target)
    annotated = owner.__init__ if inspect.isclass(owner) else owner
    try:
        hint = get_type_hints(annotated, include_extras=True).get(name, Any)
    except NameError:  # a user's annotation names something imported only for type checkers
        hint = Any
    config = ConfigDict(strict=True, arbitrary_types_allowed=True, allow_inf_nan=False)
    return TypeAdapter(hint, config=config)


def checked_value(target: Callable[..., Any], name: str, value: Any, prefix: str = "") -> Any:
    """Return `value` in its annotated type (7 becomes 7.0), or refuse it with the reason."""
    from pydantic import ValidationError

    try:
        return _adapter(target, name).validate_python(value)
    except ValidationError as error:
        reasons = dict.fromkeys(e["msg"].removeprefix("Input should ") for e in error.errors())
        raise UserError(f"{prefix}{name}={value!r}: it should {' or '.join(reasons)}.") from None


def checked(
    target: Callable[..., Any], settings: Mapping[str, Any], prefix: str = ""
) -> dict[str, Any]:
    built_by_study = "schema" in parameters(target)
    known = [name for name in parameters(target) if not (built_by_study and name in SUPPLIED)]
    for name in settings:
        if name not in known:
            raise unknown("key", prefix + name, (prefix + key for key in known))
    return {name: checked_value(target, name, value, prefix) for name, value in settings.items()}
