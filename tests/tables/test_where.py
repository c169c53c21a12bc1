import numpy as np
import pandas as pd
import pytest

import streamsim

TABLE = pd.DataFrame(
    {
        "a": [1, 2, np.nan, 4, 5],
        "b": np.array([0.1, 3, 3, 0.2, np.nan], "f4"),
        "net-cost": [5, 4, 3, 2, 1],
        "g": ["a", "Trinidad and Tobago", "R&D (in)", None, "01"],
        "h": ["a", "b", "O'Hara", "b", "b"],
        "t": pd.date_range("2024-01-30", periods=5, tz="Asia/Tokyo"),
        "gap": pd.to_timedelta([1, 2, 3, 4, 5], "h"),
        "id": 2**60 + np.arange(5),
        "flag": [True, False, True, False, True],
        "none": None,
        "y": 0.0,
    }
)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("net-cost >= 4", [0, 1]),
        ("'net-cost' = 4", [1]),
        ("2 > 3", [0, 1]),
        ("g == Trinidad and Tobago", [1]),
        ("g != R&D (in)", [0, 1, 4]),
        ("h == O'Hara", [2]),
        ("h == b", [1, 3, 4]),
        ("t >= 2024-02", [2, 3, 4]),
        ("a > b", [0, 3]),
        ("2 <= a", [1, 3, 4]),
        ("a > 2 * b + 1", [3]),
        ("a > 1 and b <= 0.2", [3]),
        ("a > 4 or b > 1", [1, 2, 4]),
        ("not (a > 1 and b > 1)", [0, 3]),
        ("a == 1 or a == 2 and b < 1", [0]),
        ("h == b and a > 2", [3, 4]),
        ("h != b and a in [1, 2]", [0]),
        ("h != 'b' and flag", [0, 2]),
        ("g == `h`", [0]),
        ("g in [A, 01, 'trinidad and tobago']", [0, 1, 4]),
        ("g not in (a, 01)", [1, 2]),
        ("b in [0.1, -3, 0.2]", [0, 3]),
        (f"id in [{2**60 + 1}, {2**60 + 3}]", [1, 3]),
        ("log(`net-cost`) > 1 & flag == TRUE", [0, 2]),
        ("t >= 2024-01-31 and t < 2024-02-02 00:00:01", [1, 2, 3]),
        ("t > 2024-01-31 and flag", [2, 4]),
        ("none > 1 or flag", [0, 2, 4]),
        ("none != New York", []),
        ("month(t) == 2 and gap < 4 hours", [2]),
        ("cut(a, [0, 2, 9]) != '(0,2]'", [3, 4]),
    ],
)
def test_rows_that_meet_a_condition(read, where, rows):
    block, _ = read(TABLE, x="id", y="y", where=where)
    assert np.flatnonzero(block.y == 0).tolist() == rows


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("a > 1 and bb < 2", 'position 11: no column "bb". Did you mean "b"'),
        ("a > 1 and", "position 10: expected a column"),
        ("1 < a < 3", 'join two comparisons with "and"'),
        ("a in 1", "a list such as"),
        ("a in [b]", "only values"),
        ("h == c and a > 1", 'No row has "c" in column h'),
        ("a > 1 and g == New York", "label in quotes"),
        ("net cost > 1", 'Did you mean "net-cost"'),
        ("a", "no condition"),
    ],
)
def test_mistakes(refused, where, message):
    refused(message, TABLE, x="id", y="y", where=where)


def test_a_listed_label_that_occurs_nowhere_is_reported(shop):
    with pytest.warns(UserWarning, match='No row has "Osloo".*Did you mean "Oslo"'):
        streamsim.fit(shop, formula="spend ~ price", where="town in [Bern, Osloo]")
