"""Conversion between JSON values and the frozen dataclasses that hold settings."""

import json
import math
from dataclasses import asdict, is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

# A spacing, a stride or a size, which must be above 0.
PositiveFloat = Annotated[float, "positive"]
PositiveInt = Annotated[int, "positive"]

_TYPE_NAMES = {bool: "true or false", int: "an integer", float: "a finite number", str: "a string"}


def encode_settings(settings: Any) -> dict[str, Any]:
    """Return a dataclass as JSON values."""
    return json.loads(json.dumps(asdict(settings)))


def decode_settings[Settings](settings_type: type[Settings], fields: object, path: str = "") -> Settings:
    """Build a dataclass from JSON values. Every field is required, so that no default can change a stored model.

    Raises:
        ValueError: If a field is missing, unknown or of the wrong type. The message names its dotted path.
    """
    if not isinstance(fields, dict):
        raise ValueError(f"{path} is {json.dumps(fields)}, expected an object")
    hints = get_type_hints(settings_type, include_extras=True)
    prefix = f"{path}." if path else ""
    if names := sorted(hints.keys() ^ fields.keys()):
        raise ValueError(f"{prefix}{names[0]} is {'unknown' if names[0] in fields else 'missing'}")
    return settings_type(**{name: _decode_value(hint, fields[name], prefix + name) for name, hint in hints.items()})


def _decode_value(hint: Any, value: Any, path: str) -> Any:
    origin = get_origin(hint)
    arguments = get_args(hint)
    if isinstance(hint, type) and is_dataclass(hint):
        return decode_settings(hint, value, path)
    if origin in (Union, UnionType) and arguments[1] is NoneType:
        return None if value is None else _decode_value(arguments[0], value, path)
    if origin is Annotated:
        expected = "a value above 0"
        if (number := _decode_value(arguments[0], value, path)) > 0:
            return number
    elif origin is tuple:
        has_any_length = arguments[-1] is ...
        expected = "an array that is not empty" if has_any_length else f"an array of {len(arguments)} values"
        if isinstance(value, list | tuple) and value and (has_any_length or len(value) == len(arguments)):
            return tuple(_decode_value(arguments[0], element, path) for element in value)
    elif origin is Literal:
        expected = " or ".join(map(json.dumps, arguments))
        if value in arguments:
            return value
    else:
        expected = _TYPE_NAMES[hint]
        # Earlier releases accepted, and stored, 0 and 1 for a switch.
        if hint is bool and value in (0, 1):
            return bool(value)
        if hint is float and type(value) in (int, float) and math.isfinite(value):
            return float(value)
        if hint is not float and type(value) is hint:
            return value
    raise ValueError(f"{path} is {json.dumps(value)}, expected {expected}")
