"""The column names in pandas' pickled attributes, read without running the pickle."""

import pickletools
from typing import Any

from streamsim.tables.columns.cells import joined_levels, label_of

_MARK = object()
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = ("INT", "LONG", "FLOAT", "STRING", "UNICODE", "BYTES")


def parse_pickle(data: bytes) -> Any:
    """Nested lists of plain values. A call, such as builds a NumPy scalar, gives None."""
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


def column_name(value: Any, fallback: str) -> str:
    parts = value if isinstance(value, list) else [value]
    plain = all(isinstance(part, str | bytes | int | float) for part in parts)
    return joined_levels(parts) if plain else fallback
