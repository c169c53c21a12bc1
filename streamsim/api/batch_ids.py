"""A batch's ID as text that is the same in every process, and equal only for equal IDs."""

import datetime
import json
import math
import re
from dataclasses import fields, is_dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from streamsim.interface.errors import StreamsimError


def id_text(value: Any) -> str:
    if isinstance(value, np.datetime64) and value == value.astype("M8[us]"):
        value = value.astype("M8[us]").item()
    elif isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    match value:
        case str():
            return json.dumps(value)
        case int() | float() | Decimal() | Fraction() if value == value and value not in (
            math.inf,
            -math.inf,
        ):
            return str(Fraction(value))
        case tuple() | list():
            return f"{isinstance(value, list) * 'list'}({', '.join(map(id_text, value))})"
        case frozenset() | set():
            return f"{{{', '.join(sorted(map(id_text, value)))}}}"
        case datetime.datetime():
            return f"time {(value.astimezone(datetime.UTC) if value.tzinfo else value).isoformat()}"
    kind = type(value)
    if is_dataclass(kind):
        return kind.__qualname__ + id_text(
            tuple(getattr(value, f.name) for f in fields(kind) if f.compare)
        )
    if re.search(r" at 0x\w+>", repr(value)):  # an address, which another object may get next
        raise StreamsimError(
            f"a batch_id of type {kind.__name__} cannot be stored. Give text, a number or a tuple"
        )
    return f"{kind.__qualname__} {value!r}"


def untyped_id(value: Any) -> str:
    """Version 1 of a sampler's state kept only how an ID prints."""
    return f"~{value}"
