import numpy as np
import pytest

from streamsim.tables.columns.cells import text_cells


@pytest.mark.parametrize("dtype", ["S5", "S19", "U3", ">U19"])
def test_long_text_columns_keep_every_value_through_hash_collisions(dtype):
    random = np.random.default_rng(0)
    numbers = random.integers(0, 3000, 20_000)
    values = np.array([f"{n:x}" + "_" * 9 + f"{n % 7}" for n in numbers]).astype(dtype)[::2]
    values[5] = ""
    cells = text_cells(values)
    assert cells.own_type().tolist() == values.astype(str).tolist()
    assert cells.values[5] == -1 and len(set(cells.labels)) == len(cells.labels)
