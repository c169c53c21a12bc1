import numpy as np
import pytest

import streamsim


@pytest.fixture(scope="module")
def table():
    random, rows = np.random.default_rng(0), 3000
    k = random.choice([1, 2, 10, -3], rows, p=[0.2, 0.4, 0.2, 0.2])
    many = np.where(random.random(rows) < 0.1, 50, random.integers(0, 100, rows))
    a = np.append(0, random.lognormal(size=rows - 1))
    return {"k": k, "many": many, "a": a, "y": 100 * k + random.normal(size=rows)}


def listed(table, formula):
    text = streamsim.fit(table, formula=formula).summary().split("\n\n")[1]
    return [line.split()[:3] for line in text.splitlines()[1:]]


def test_levels_are_in_numeric_order_around_their_reference(table):
    lines = listed(table, "y ~ C(k)")
    assert [line[0] for line in lines] == ["k[-3]", "k[1]", "k[2]", "k[10]", "(intercept)"]
    assert [round(float(line[1])) for line in lines] == [-500, -100, 0, 800, 200]
    assert lines[2] == ["k[2]", "0", "reference"]
    assert "reference" not in str(listed(table, "y ~ C(k) - 1"))


def test_a_reference_that_is_only_in_an_interaction(table):
    names = [line[0] for line in listed(table, "y ~ a + C(k):a")]
    assert names == ["a", "k[2]", "k[-3]:a", "k[1]:a", "k[10]:a", "(intercept)"]


def test_a_long_list_is_abridged(table):
    lines = listed(table, "y ~ C(many)")
    assert lines[10:12] == [["many[50]", "0", "reference"], ["...", "86", "more"]]
    assert (len(lines), lines[9][0], lines[-2][0]) == (16, "many[9]", "many[99]")


def test_even_one_row_that_a_transform_loses_is_named(table):
    assert "log(a) 1)" in streamsim.fit(table, formula="y ~ log(a)").summary()
