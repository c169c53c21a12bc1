"""A response whose values, text or numbers, are classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamsim.design.schema import Schema
from streamsim.interface.errors import DataError
from streamsim.numerics.arrays import Floats
from streamsim.tables.columns.cells import label_of, parse_number
from streamsim.tables.columns.limits import MAX_MODEL_COLUMNS
from streamsim.tables.columns.table import Column

MAX_CLASSES = 50


def with_classes(schema: Schema, y: Column | None) -> Schema:
    """Before any is counted. Without `y`, labels will bring them."""
    if schema.offset or schema.exposure:
        raise DataError("a multinomial model has a line for each class, so it takes no offset")
    if schema.has_smooths:
        raise DataError("a multinomial model takes no smooths. Use poly or cut")
    classes = "text" if y and y.kind == "text" else "numbers"
    return replace(schema, response_levels=() if y else None, classes=classes)


def check_classes(schema: Schema, columns: int) -> None:
    if len(schema.response_levels or ()) > MAX_CLASSES:
        raise DataError(
            f"column {schema.response} has more than {MAX_CLASSES} classes, the limit for a "
            "multinomial model. Group them, or choose another model"
        )
    if columns * schema.lines > MAX_MODEL_COLUMNS:
        raise DataError(
            f"{schema.lines + 1} classes and {columns:,} columns give {columns * schema.lines:,} "
            f"coefficients, more than the limit of {MAX_MODEL_COLUMNS:,}"
        )


def in_order(schema: Schema, reference: str | None) -> tuple[str, ...]:
    """The reference, and then the others as they are sorted."""
    labels = schema.response_levels or ()
    if len(labels) == 1:
        raise DataError(f'the response has one class only ("{labels[0]}" in every row)')
    pairs = sorted(zip(class_values(schema), labels, strict=True))
    return tuple(sorted((label for _, label in pairs), key=lambda label: label != reference))


def class_values(schema: Schema) -> Sequence[str] | Sequence[float]:
    """Numbers, unless they were text or a double would not spell one as it was."""
    labels = schema.response_levels or ()
    numbers = [n for n in map(parse_number, labels) if n is not None and abs(n) < 2**53]
    return (
        numbers if schema.classes == "numbers" and (*map(label_of, numbers),) == labels else labels
    )


def class_column(schema: Schema, positions: Floats) -> np.ndarray:
    """For an output. Where a position is missing, so is the class."""
    values = class_values(schema)
    known = np.array([*values, ""], object) if isinstance(values[0], str) else np.r_[values, np.nan]
    return known[np.nan_to_num(positions, nan=-1).astype(int)]
