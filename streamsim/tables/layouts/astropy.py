"""astropy: a masked column is two fields of a record, `a` and `a.mask`."""

from dataclasses import replace
from functools import partial

import numpy as np

from streamsim.tables.columns.cells import Cells
from streamsim.tables.columns.table import Column

META = ".__table_column_meta__"


def with_masks(columns: list[Column], dtype: np.dtype) -> list[Column]:
    fields = set(dtype.names or ())
    masks = {
        name
        for name in fields
        if name.endswith(".mask") and dtype[name].base.kind == "b" and name[:-5] in fields
    }
    kept = []
    for column in columns:
        field = column.fields[0]
        if f"{field}.mask" in masks:
            decode = partial(_masked_cells, column, replace(column, fields=(f"{field}.mask",)))
            column = replace(column, fields=(), index=None, slot=None, decode=decode)
        if field[-4:] in (".jd1", ".jd2"):  # the two parts of a Julian date
            column = replace(column, note="part of a time; name it in -x to use it")
        if field not in masks:
            kept.append(column)
    return kept


def _masked_cells(column: Column, mask: Column, records: np.ndarray) -> Cells:
    return column.cells(records).masked(mask.values_in(records))
