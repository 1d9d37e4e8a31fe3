"""Between view models and JSON."""

import dataclasses
import math
import types
from collections.abc import Mapping
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from hloscope.errors import HloscopeError

_PLAIN = (str, int, types.NoneType)


def encode(value: Any) -> Any:
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if dataclasses.is_dataclass(value):
        return {name: encode(getattr(value, name)) for name in value.__dataclass_fields__}
    if isinstance(value, Mapping):
        return {key: encode(each) for key, each in value.items()}
    return [encode(each) for each in value]


def decode(value: Any, hint: Any) -> Any:
    """Checks an argument against its annotation, since a request may come from anywhere."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        return None if value is None else decode(value, arguments[0])
    if origin is tuple and isinstance(value, list):
        return tuple(decode(each, arguments[0]) for each in value)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint) and isinstance(value, dict):
        return hint(**{name: decode(value.get(name), field) for name, field in get_type_hints(hint).items()})
    if (
        (origin is Literal and value in arguments)
        or type(value) is hint
        or (hint, type(value)) == (float, int)
    ):
        return value
    raise HloscopeError(f"the request has {value!r:.60} where {getattr(hint, '__name__', hint)} belongs")
