"""pandas' pickled attributes, read as inert data and never run."""

import pickletools
from typing import Any, NamedTuple

import h5py
import numpy as np

from streamsim.tables.columns.cells import column_name, label_of
from streamsim.tables.hdf5.attributes import attribute

_MARK = object()
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = ("INT", "LONG", "FLOAT", "STRING", "UNICODE", "BYTES")


class Call(NamedTuple):
    """A function or class that a pickle names, and what it would be called with."""

    name: str
    arguments: list[Any]


def pickled(node: h5py.HLObject, name: str, kind: type | None = None) -> Any:
    """PyTables pickles what is no text. A value that is not of this kind gives an empty one."""
    value = attribute(node, name)
    if isinstance(value, bytes):
        try:
            value = parse_pickle(value) if value.endswith(b".") else label_of(value)
        except ValueError, LookupError, AttributeError, TypeError:
            value = None
    return value if kind is None or isinstance(value, kind) else kind()


def parse_pickle(data: bytes) -> Any:
    """Nested lists and dicts of plain values and Calls."""
    stack: list[Any] = []
    memo: dict[int, Any] = {}
    for opcode, argument, _ in pickletools.genops(data):
        name = opcode.name
        if name.endswith("PUT") or name == "MEMOIZE":
            memo[len(memo) if argument is None else argument] = stack[-1]
            continue
        taken = _take(stack, opcode.stack_before)
        if name == "STOP":
            return taken[0]
        if name == "MARK":
            stack.append(_MARK)
        elif name.endswith("GET"):
            stack.append(memo[argument or 0])
        elif name.startswith("APPEND"):
            taken[0].extend(taken[1:])
            stack.append(taken[0])
        elif "DICT" in name or name.startswith("SETITEM"):
            target = {} if "DICT" in name else taken.pop(0)
            target.update(zip(map(str, taken[::2]), taken[1::2], strict=True))
            stack.append(target)
        elif name.endswith("GLOBAL"):
            stack.append(Call(taken[1] if taken else str(argument).split()[-1], []))
        elif name in ("REDUCE", "BUILD"):
            stack.append(taken[0] if name == "BUILD" else Call(taken[0].name, taken[1]))
        elif "LIST" in name or "TUPLE" in name:
            stack.append(taken)
        elif any(literal in name for literal in _LITERALS):
            stack.append(_text(argument) if "STRING" in name else argument)
        elif opcode.stack_after:
            stack.append(_CONSTANTS.get(name))
    return None


def _take(stack: list[Any], operands: list[Any]) -> list[Any]:
    """Pop an opcode's operands, without the mark that may stand among them."""
    start = len(stack) - len(operands)
    if pickletools.markobject in operands:
        mark = max(at for at, item in enumerate(stack) if item is _MARK)
        start = mark - operands.index(pickletools.markobject)
    taken = [item for item in stack[start:] if item is not _MARK]
    del stack[start:]
    return taken


def _text(argument: Any) -> str:
    """Python 2 pickled UTF-8 bytes, which pickletools hands over as Latin-1."""
    return label_of(argument.encode("latin-1"))


def pickled_name(value: Any, fallback: str) -> str:
    parts = list(map(_plain, value if isinstance(value, list) else [value]))
    if any(part is None for part in parts):
        return fallback
    return column_name(parts if isinstance(value, list) else parts[0])


def _plain(value: Any) -> Any:
    match value:
        case Call("scalar", [Call("dtype", [code, *_]), Call("encode", [data, _])]):  # NumPy's
            return np.frombuffer(data.encode("latin-1"), code)[0] if code[0] in "fiubU" else None
    return value if isinstance(value, str | bytes | int | float) else None
