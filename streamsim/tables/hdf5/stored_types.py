"""Whether a dataset's bytes can be viewed as its NumPy type, with no conversion by HDF5."""

from typing import Any

import numpy as np
from h5py import h5t


def is_viewable(stored: Any, dtype: np.dtype) -> bool:
    kind = stored.get_class()
    if stored.get_size() != dtype.itemsize or dtype.hasobject:
        return False
    if kind == h5t.COMPOUND and dtype.names and dtype.fields:
        members = (dtype.fields[name] for name in dtype.names)
        return all(
            stored.get_member_offset(at) == member[1]
            and is_viewable(stored.get_member_type(at), member[0])
            for at, member in enumerate(members)
        )
    if kind == h5t.ARRAY:
        return is_viewable(stored.get_super(), dtype.base)
    if kind == h5t.STRING:
        return bool(stored.get_strpad() != h5t.STR_SPACEPAD)
    if kind == h5t.BITFIELD:  # PyTables' bool, which HDF5 cannot convert
        return dtype.itemsize == 1
    return kind == h5t.ENUM or bool(stored == h5t.py_create(dtype, logical=True))
