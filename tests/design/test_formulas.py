"""Formulas against formulaic's columns and statsmodels' fits."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from formulaic import model_matrix
from numpy.testing import assert_allclose, assert_array_equal

import streamsim
from streamsim import StreamsimError

SIZES = {"pilot": 300, "size": 600, "seed": 1}
# Ours, and formulaic's spelling where it differs.
VARIABLES = {
    **{same: same for same in ("a", "area", "fuel", "C(k)", "log(b)", "poly(age, 2)")},
    "sqrt(abs(a))": "np.sqrt(np.abs(a))",
    "I(years^2 / (1 + b) - a)": "I(years**2 / (1 + b) - a)",
    "I(years > 1)": "I(1.0 * (years > 1))",
    "clip(b, 0.5, 2)": "np.clip(b, 0.5, 2)",
    "cut(age, [0, 40, inf])": "C(age > 40)",
    "hour(t)": "I(t.dt.hour)",
}


def generated(random, depth=2):
    if not depth or random.random() < 0.2:
        ours = random.choice(list(VARIABLES))
        return ours, VARIABLES[ours]
    sign = random.choice(list("+-:*"), p=[0.3, 0.1, 0.35, 0.25])
    form = "({} {} {})" if random.random() < 0.7 else "{} {} {}"
    pairs = zip(generated(random, depth - 1), generated(random, depth - 1), strict=True)
    return tuple(form.format(left, sign, right) for left, right in pairs)


def rank(*matrices):
    both = np.column_stack(matrices)
    length = np.linalg.norm(both, axis=0)
    return np.linalg.matrix_rank(both[:, length > 0] / length[length > 0], 1e-9)


@pytest.mark.parametrize("seed", range(60))
def test_generated_formulas_span_formulaics_columns(cars, read, seed):
    random = np.random.default_rng(seed)
    end = random.choice(["", " - 1", " + 0"], p=[0.6, 0.3, 0.1])
    pairs = zip(generated(random), generated(random), strict=True)
    ours, theirs = (f"y ~ {a} + {b}{end}" for a, b in pairs)
    block, schema = read(cars, formula=ours)
    x = np.column_stack([block.x, np.ones((len(cars), schema.intercept * 1))])
    expected = model_matrix(theirs, cars).rhs.to_numpy(float)
    assert x.shape == expected.shape, ours
    assert rank(x) == rank(expected) == rank(x, expected), ours


def test_columns_are_named_as_written(cars, read):
    formula = "y ~ log(b) + C(area)*fuel + I(age > 50) + poly(a, 2) + cut(age, c(5, 30, 100))"
    assert read(cars, formula=formula)[1].columns == [
        *("log(b)", "area[B]", "area[C]", "fuel[diesel]", "I(age > 50)"),
        *("poly(a, 2)[1]", "poly(a, 2)[2]", "cut(age, c(5, 30, 100))[(5,30]]"),
        *("area[B]:fuel[diesel]", "area[C]:fuel[diesel]"),
    ]


@pytest.mark.parametrize(
    ("formula", "options", "columns"),
    [
        ("y ~ .", {"drop": "years,k"}, "a b age claims"),
        ("log(y) ~ . - a - k + offset(log(years))", {}, "b age claims"),
        ("y ~ . + C(k) + log(b)", {"drop": "a,age,years"}, "b claims k[10] k[2] log(b)"),
        ("~ a + k", {"categorical": "k,age", "reference": "k=2"}, "a k[1] k[10]"),
        ("y ~ C(area, ref='B') + area:a", {}, "area[A] area[C] area[A]:a area[B]:a area[C]:a"),
        ("y ~ area + fuel - 1", {}, "area[A] area[B] area[C] fuel[diesel]"),
        ("y ~ C(k, ref=10) + log(b) + log( b ) + A", {}, "k[1] k[2] log(b) a"),
        ("y ~ a + C(k) + log(k)", {"drop": "k"}, "a log(k)"),
        ("y ~ a:b + b:a + b", {}, "b a:b"),
        ("y ~ age + index(.) - claims", {"drop": "k"}, "a b years age"),
        ("y ~ . + index(b, a)", {"drop": "k,claims"}, "b a age years"),
    ],
)
def test_which_columns(cars, read, formula, options, columns):
    assert read(cars, formula=formula, **options)[1].columns == columns.split()


def test_odd_names(read):
    table = {"a b": [1.0, 2], "in": [3.0, 5], "x`y": [2.0, 7], "p.q": [1, 4], "größe": [0, 1]}
    block, schema = read(table, formula="größe ~ `a b` + log(`in`) + `x``y`:p.q")
    assert schema.columns == ["a b", "log(`in`)", "x`y:p.q"]
    assert_allclose(block.x, [[1, np.log(3), 2], [2, np.log(5), 28]])


def test_transforms_of_a_matrix(xy, opened):
    x = xy[0]
    block = opened(x, formula="x4 ~ x1 + x2 + abs(x0):x3", where="x1 > 0").read(slice(0, len(x)))
    assert_array_equal(block.x, np.c_[x[:, 1:3], np.abs(x[:, 0]) * x[:, 3]])
    assert_array_equal(block.y, np.where(x[:, 1] > 0, x[:, 4], np.nan))


def test_plain_columns_are_not_copied(xy, opened):
    source = opened(xy[0], formula="~ x1 + x2 + x3", arrays={"y": xy[1]})
    assert np.shares_memory(source.read(slice(0, 100)).x, xy[0])


FITS = [
    ("linear", "log(y) ~ poly(age, 3) + area*a", "np.log(y) ~ poly(age, 3) + area*a"),
    ("linear", "y ~ a + age - 1", None),
    ("linear", "y ~ area + area:a - 1", None),
    ("linear", "y ~ I(age + 100000) + I(0 * a + 2) - 1", None),
    ("poisson", "claims ~ log(b) + area:a + offset(log(years))", "claims ~ log(b) + area:a"),
    ("poisson", "I(1000 * claims) ~ area + age - 1", None),
    ("logistic", "I(claims > 0) ~ a + b + 0", "I(1 * (claims > 0)) ~ a + b + 0"),
    ("gamma", "I(1e6 * y) ~ area + log(b) - 1", None),
    ("gamma", "y ~ a:years + years - 1", None),
]


@pytest.mark.parametrize(("model", "formula", "theirs"), FITS)
def test_exact_fits_are_statsmodels(cars, model, formula, theirs):
    y, x = model_matrix(theirs or formula, cars)
    kinds = sm.families
    family = {"linear": kinds.Gaussian(), "poisson": kinds.Poisson(), "logistic": kinds.Binomial()}
    offset = np.log(cars.years) if "offset" in formula else None
    glm = sm.GLM(y, x, family.get(model, kinds.Gamma(kinds.links.Log())), offset=offset)
    full = glm.fit(tol=1e-12, tol_criterion="params", rtol=1e-12)
    job = {"formula": formula, "model": model, "errors": "classical", **SIZES}
    result = streamsim.fit(cars, exact=True, **job)
    names = {name.replace("[T.", "["): name for name in x.columns}
    order = [names[name] for name in result.columns]
    assert result.converged and (result.intercept is None) == ("Intercept" not in names)
    assert_allclose(result.coef, full.params[order], rtol=1e-8)
    assert_allclose(result.se, full.bse[order], rtol=1e-5)
    assert_allclose(result.deviance, full.deviance, rtol=1e-8)
    assert_allclose(result.predict(cars), full.fittedvalues, rtol=1e-8, atol=1e-9)
    checked = streamsim.fit(cars, **job)
    assert np.abs((checked.coef - result.coef) / result.se).max() < 0.25


def test_ridge_without_an_intercept(cars):
    x, y = cars[["a", "age"]].to_numpy(), cars.y.to_numpy()
    result = streamsim.fit(cars, formula="y ~ a + age - 1", model="ridge", exact=True)
    penalty = len(y) * result.lambda_ * np.diag(x.var(axis=0))
    assert_allclose(result.coef, np.linalg.solve(x.T @ x + penalty, x.T @ y), rtol=1e-9)


def test_an_index_beside_other_terms(cars):
    result = streamsim.fit(cars, formula="y ~ area + index(a, log(b))", seed=1)
    plain = streamsim.fit(cars.assign(l=np.log(cars.b)), "y", x="a,l", linear="area", seed=1)
    assert (result.model, result.columns) == ("sim", ["a", "log(b)", "area[B]", "area[C]"])
    assert_allclose(result.coef, plain.coef)


@pytest.mark.parametrize("shift", [0, 1.7e9])
def test_poly_is_that_of_the_chosen_rows_however_they_are_split(cars, read, shift):
    frame = cars.assign(x=cars.age + shift).sort_values("age")
    chosen = frame.a > 0
    q, r = np.linalg.qr(np.vander(frame.age[chosen] - 50.0, 6, increasing=True))
    for data in (frame, [frame[:1], frame[1:9], frame[9:]]):
        block, _ = read(data, formula="y ~ poly(x, 5)", where="a > 0")
        assert_allclose(
            block.x[chosen], (q * np.sign(np.diag(r)))[:, 1:], atol=1e-12 + shift / 1e17
        )


def test_poly_of_a_long_column(opened):
    x = np.random.default_rng(0).lognormal(size=200_000)
    columns = opened({"x": x, "y": x}, formula="y ~ poly(x, 6)").read(slice(0, len(x))).x
    columns = np.c_[columns, np.full(len(x), len(x) ** -0.5)]
    assert_allclose(columns.T @ columns, np.eye(7), atol=1e-10)
    with pytest.raises(StreamsimError, match="have 3"):
        opened({"x": np.clip(x.round(), 0, 2) / 3 + 7, "y": x}, formula="y ~ poly(x, 3)")


@pytest.mark.parametrize("zone", [None, "America/St_Johns", "Australia/Lord_Howe", "+05:45"])
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_parts_of_times_are_on_their_own_clocks(read, zone, unit):
    near = pd.date_range("2021-03-01", "2021-11-30", freq="29min", tz="UTC")
    far = pd.date_range("1900-01-01", "2100-01-01", periods=999, tz="UTC").floor("s")
    clocks = ZoneInfo(zone) if "/" in str(zone) else zone
    t = pd.Series(near.append(far).insert(5, pd.NaT)).dt.tz_convert(clocks).dt.as_unit(unit)
    formula = "y ~ year(t) + month(t) + weekday(t) + hour(t)"
    block, _ = read(pd.DataFrame({"t": t, "y": 1.0}), formula=formula)
    assert_array_equal(block.x, np.c_[t.dt.year, t.dt.month, t.dt.weekday, t.dt.hour])


def test_arithmetic(read):
    a, big = np.array([-2.0, 0.5, 3]), np.array([100, 120, 127], np.int8)
    table = {"a": a, "big": big, "y": a, "g": ["u", "v", "a"], "h": ["v", "v", "u"]}
    expected = {
        "I(-a^2)": -(a**2),
        "I(2**-a^3)": 2 ** -(a**3),
        "I(1 - a - 2 / a / 4 * a)": 0.5 - a,
        "I(big * big + big)": big * (big + 1.0),
        "big:I(big > 100)": [0, 120, 127],
        "clip(a, upper=1)": [-2, 0.5, 1],
        "log1p(exp(a))": np.logaddexp(a, 0),
        "I((a > 0) + (1 < a))": [0, 1, 2],
        "I(g == h | g == a)": [0, 1, 1],
        "I(!g %in% c('u', 'v'))": [0, 0, 1],
        "I(log(abs(a - 0.5)) < 0)": [0, 1, 0],
    }
    block, _ = read(table, formula="y ~ " + " + ".join(sorted(expected, key=lambda t: ":" in t)))
    assert_allclose(block.x.T, [expected[t] for t in sorted(expected, key=lambda t: ":" in t)])


def test_rows_that_a_transform_loses_are_counted_under_it(cars):
    frame = cars.copy()
    frame.loc[:2, "b"], frame.loc[3:9, "b"], frame.loc[10, "a"] = np.nan, 0, np.inf
    frame.loc[11:12, "years"], frame.loc[13:16, "y"], frame.loc[17, "k"] = 0, -1, -99
    frame.loc[18:22, "age"] = 101
    formula = (
        "sqrt(y) ~ log(b):area + clip(a, 0, 1) + I(k > 1) + cut(age, [0, 50, 100])"
        " + offset(log(years))"
    )
    result = streamsim.fit(frame, formula=formula, missing=-99)
    assert result.rows_dropped == 23 and np.isnan(result.predict(frame)).sum() == 19
    assert result.missing == {"b": 3, "log(b)": 7, "a": 1, "offset(log(years))": 2} | {
        "sqrt(y)": 4,
        "k": 1,
        "cut(age, [0, 50, 100])": 5,
    }


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + lg(b)", 'position 9: there is no function "lg". Did you mean "log"'),
        ("y ~ a + log(aeg)", 'position 13: no column "aeg". Did you mean "age"'),
        ("y ~ factor(k)", 'Did you mean "C"'),
        ("y ~ s(a, b)", "position 10: k is from 4 to 200. For a smooth of two"),
        ("y ~ te(a, b, k=3)", "position 16: k is from 4"),
        ("y ~ te(a, a)", "two different columns"),
        ("y ~ s(area)", "position 7: a smooth needs numbers"),
        ("y ~ s(a):area", "position 5: a smooth has no interactions"),
        ("y ~ s(a) - 1", "leave out the - 1"),
        ("y ~ log(s(a))", "has no place here"),
        ("s(y) ~ a", "cannot be the response"),
        ("y ~ s(a, bs=re)", "for a cyclic smooth"),
        ("y ~ s(a, range=[2, 1])", "two rising numbers"),
        ("y ~ s(I(a > 0))", "needs 3 clearly different values"),
        ("y ~ index(a, b, s(age))", "position 17: an index takes no smooths"),
        ("y ~ a^2", r"position 5: .* write I\(a\^2\)"),
        ("y/years ~ a", r"write I\(y/years\)"),
        ("y ~ (a + b", 'position 11: expected "\\)" to close the "\\(" at position 5'),
        ("y ~ a +", "position 8: expected a column.* found the end"),
        ("y ~ my age", "position 8: .*backticks"),
        ("y ~ `age", "position 5: .*never closed"),
        ("y = a", 'expected "~"'),
        ("", "position 1"),
        ("y ~ a ~ b", "position 7"),
        ("y ~ 1", "no predictors"),
        ("y ~ a + 2", "position 9: 2 is no column"),
        ("y ~ a + I(2)", "has no column in it"),
        ("y ~ a:offset(b)", "position 7: .* by itself"),
        ("y ~ log(C(k))", "position 9: C.* no place"),
        ("y ~ log(area)", "position 5: .*needs numbers, but column area holds text"),
        ("y ~ I(a > area)", "needs numbers"),
        ("y ~ month(a)", "needs times"),
        ("y ~ t", r"Write year\(t\)"),
        ("y ~ log(y)", "is the response"),
        ("y ~ log(b, 10)", "position 12: log takes no further argument"),
        ("y ~ poly(a, 2, raw=TRUE)", 'no argument "raw"'),
        ("y ~ poly(a)", "lacks its degree"),
        ("y ~ poly(a, 2.5)", "from 1 to 10"),
        ("y ~ poly(k, 3)", "needs 4 different values, but .* have 3"),
        ("y ~ cut(a, 3)", "rising edges"),
        ("y ~ cut(a, [1, 0])", "rising edges"),
        ("y ~ C(area, ref=Z)", 'no level "Z"'),
        ("y ~ C(area, ref=A) + C(area, ref=B):a", 'has the reference "A" too'),
        ("y ~ index(a) + index(b)", "position 16: a model has one index"),
        ("y ~ index(a, b) + a", "both inside and outside"),
        ("y ~ index(a, b) - 1", "leave out the - 1"),
        ("y ~ C(age):C(years > 1):C(weekday(t)):C(month(t))", "more than the limit of 5,000"),
        ("y ~ .*.*.*.*(" + "+".join(f"I(a + {n})" for n in range(299)) + ")", "5,000 terms"),
        ("y ~ " + ":".join(f"I(a + {n})" for n in range(9)), "at most 8"),
        ("y ~ " + "(" * 5000 + "a" + ")" * 5000, "limit of 32"),
        ("y ~ I(" + "a/" * 5000 + "a)", "limit of 32"),
        ("y ~ " + "a + " * 5000 + "a", "limit of 20,000"),
        ("y ~ I(__import__('os').getcwd())", "there is no function"),
        ("y ~ I(a.__class__)", "no column"),
        ("y ~ I(a[0])", "position 8"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes(cars, formula, message):
    with pytest.raises(StreamsimError, match=message) as caught:
        streamsim.fit(cars, formula=formula)
    assert "\n" not in str(caught.value) and len(str(caught.value)) < 300


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a", {"x": "b"}, "place of x"),
        ("y ~ a", {"y": "b"}, "place of y"),
        ("y ~ a + offset(b)", {"offset": "b"}, "place of offset"),
        ("log(y) ~ a", {"y": np.ones(1500)}, "only a name before"),
        ("log(y) ~ a", {"labels": np.ones_like}, "only a name before"),
        ("y ~ index(a, b)", {"model": "ridge"}, "takes no index"),
    ],
)
def test_options_that_conflict(cars, formula, options, message):
    with pytest.raises(StreamsimError, match=message):
        streamsim.fit(cars, formula=formula, **options)
