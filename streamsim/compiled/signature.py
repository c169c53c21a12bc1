"""The types of a kernel's arguments. Each kernel has one signature, so none compiles twice."""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class ArrayKind(NamedTuple):
    dtype: np.dtype
    dimensions: int
    contiguous: bool = True


_FLOAT, _SINGLE, _INT = np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64)

Vector = Annotated[NDArray[np.float64], ArrayKind(_FLOAT, 1)]
Matrix = Annotated[NDArray[np.float64], ArrayKind(_FLOAT, 2)]
Cube = Annotated[NDArray[np.float64], ArrayKind(_FLOAT, 3)]
StridedMatrix = Annotated[NDArray[np.float64], ArrayKind(_FLOAT, 2, contiguous=False)]
SingleVector = Annotated[NDArray[np.float32], ArrayKind(_SINGLE, 1)]
SingleMatrix = Annotated[NDArray[np.float32], ArrayKind(_SINGLE, 2)]
IntVector = Annotated[NDArray[np.int64], ArrayKind(_INT, 1)]
IntMatrix = Annotated[NDArray[np.int64], ArrayKind(_INT, 2)]
Bytes = Annotated[NDArray[np.uint8], ArrayKind(np.dtype(np.uint8), 1)]


def members(holder: Any) -> list[Any]:
    """The kinds of a function's arguments, or of a named tuple's fields.

    A kind is an ArrayKind, a scalar type, or a named tuple's class.
    """
    annotations = (kind for name, kind in holder.__annotations__.items() if name != "return")
    return [getattr(annotation, "__metadata__", [annotation])[0] for annotation in annotations]


def is_record(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, tuple)


def leaves(holder: Any) -> Iterator[Any]:
    """`members`, with each named tuple replaced by its own."""
    for kind in members(holder):
        yield from members(kind) if is_record(kind) else [kind]


def regrouped(holder: Any, values: Iterator[Any]) -> Iterator[Any]:
    """The members from the values of their `leaves`, with each number in its declared type."""
    for kind in members(holder):
        if is_record(kind):
            yield kind(*regrouped(kind, values))
        else:
            yield next(values) if isinstance(kind, ArrayKind) else kind(next(values))
