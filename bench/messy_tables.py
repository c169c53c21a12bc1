"""Seeded tables that mix what real ones have. `messy_table(number)` is always the same table.

To add a model, give it an entry in `MODELS` and in `_turns` here, and in `reference_fit.FAMILIES`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from streamsim.numerics.arrays import Floats, Ints


class MessyTable(NamedTuple):
    """`streamsim.fit(table.frame, **table.options)` is its sampled fit."""

    number: int
    frame: pd.DataFrame
    options: dict[str, Any]
    messes: tuple[str, ...]

    @property
    def model(self) -> str:
        return self.options["model"]


@dataclass
class _Draft:
    random: np.random.Generator
    rows: int
    eta: Floats
    numbers: dict[str, Floats] = field(default_factory=dict)
    codes: dict[str, Ints] = field(default_factory=dict)
    roles: dict[str, Floats] = field(default_factory=dict)  # y, weights, exposure, trials
    options: dict[str, Any] = field(default_factory=dict)
    messes: list[str] = field(default_factory=list)

    def has(self, mess: str, chance: float) -> bool:
        if found := self.random.random() < chance:
            self.messes.append(mess)
        return found

    def one_of(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def some_rows(self, count: int) -> Ints:
        return self.random.choice(self.rows, count, replace=False)

    def some_numbers(self, most: int) -> list[str]:
        names = self.random.permutation(list(self.numbers)).tolist()
        return names[: self.random.integers(1, most + 1)]

    def normal(self) -> Floats:
        return self.random.standard_normal(self.rows)

    def add_effect(self, values: Floats, size: float) -> None:
        self.eta += size * self.random.normal() * (values - values.mean()) / values.std()

    def groups(self) -> list[Ints]:
        """The rows of each level, and of the flag."""
        found = [np.flatnonzero(c == level) for c in self.codes.values() for level in np.unique(c)]
        flag = self.numbers.get("flag")
        return found if flag is None else [*found, np.flatnonzero(flag == 1)]


def _plain_numbers(draft: _Draft, count: int) -> None:
    heavy, tied = draft.has("heavy-tailed x", 0.25), draft.has("ties", 0.25)
    shared = draft.one_of(0, 0.5, 2) * draft.normal()
    for j in range(count):
        x = (draft.normal() + shared) / np.sqrt(1 + shared.var())
        if heavy and j % 2 == 0:
            x = draft.one_of(np.exp(1.5 * x), x / np.sqrt(draft.random.gamma(1, 1, draft.rows)))
        if tied and j % 3 != 2:
            x = draft.one_of(x.round(), np.maximum(x, 0).round(1), 1.0 * (x > 1))
        draft.numbers[f"x{j}"] = x
        # Tails are capped, as a real effect levels off, and a log link would overflow.
        draft.add_effect(np.clip(x, -8, 8), draft.one_of(0, 0.7, 0.7) / np.sqrt(count))


def _near_collinear(draft: _Draft) -> None:
    random, numbers = draft.random, draft.numbers
    if draft.has("Unix times", 0.1):
        length = random.exponential(draft.one_of(20, 60, 3600), draft.rows).round()
        numbers["start"] = 1.7e9 + random.integers(0, 365 * 86_400, draft.rows)
        numbers["end"] = numbers["start"] + length
        draft.add_effect(length, 0.3)
    if draft.has("polynomial", 0.1):
        low, high, most = draft.one_of((0, 1, 8), (18, 90, 6), (1990, 2025, 3), (-8.8, -3.1, 10))
        t = random.uniform(low, high, draft.rows)
        numbers |= {f"t{power}": t**power for power in range(1, random.integers(2, most + 1) + 1)}
        draft.add_effect(np.tanh(10 * (t - t.mean()) / (high - low)), 0.5)
    if draft.has("near sum", 0.1):
        rest = draft.normal()
        numbers["near"] = numbers["x0"] + numbers["x1"] + 10 ** random.uniform(-7, -2) * rest
        draft.add_effect(rest, draft.one_of(0, 0.3))


def _levels(draft: _Draft, many: bool) -> None:
    random = draft.random
    rare, single = draft.has("rare levels", 0.3), draft.has("single-row levels", 0.15)
    if rare or single or random.random() < 0.3:
        count = random.integers(2, 5)
        codes = draft.codes["g"] = random.choice(count, draft.rows, p=random.dirichlet([3] * count))
        sizes = [draft.one_of(2, 3, 5, 10, 20, 50) for _ in range(rare * random.integers(1, 4))]
        for level, size in enumerate(sizes + [1] * (single * random.integers(1, 4)), count):
            codes[draft.some_rows(size)] = level
    if many:
        shares = np.arange(1, random.integers(25, 70)) ** -random.uniform(0.5, 2)
        draft.codes["h"] = random.choice(len(shares), draft.rows, p=shares / shares.sum())
    for codes in draft.codes.values():
        draft.eta += random.normal(0, draft.one_of(0.2, 0.7), codes.max() + 1)[codes]
    if draft.has("rare flag", 0.1):
        flag = draft.numbers["flag"] = np.zeros(draft.rows)
        flag[draft.some_rows(draft.one_of(3, 20, 100))] = 1
        draft.eta += random.normal(0, 1.5) * flag


def _multiplier(draft: _Draft, role: str, chance: float) -> None:
    if not draft.has(role, chance):
        return
    values = draft.roles[role] = draft.random.uniform(0.2, 2, draft.rows)
    if draft.has(f"extreme {role}", 0.4):
        values *= np.exp(draft.one_of(1.5, 2.5) * draft.normal())
    rare = [rows for rows in draft.groups() if len(rows) <= 100]
    if rare and draft.has(f"extreme {role} on a rare level", 0.5):
        values[draft.one_of(*rare)] *= draft.one_of(1e-5, 1e-3, 1e3)
    if draft.has(f"unit of {role}", 0.2):
        values *= draft.one_of(1e-3, 365, 1e4)


def _far_y(draft: _Draft, y: Floats, *values: float) -> None:
    if draft.has("far y", 0.12):
        y[draft.some_rows(draft.one_of(1, 1, 3, 20))] = draft.one_of(*values)


def _unit_of_y(draft: _Draft) -> float:
    return 10.0 ** draft.random.integers(-12, 10) if draft.has("unit of y", 0.15) else 1.0


def _log_mean(draft: _Draft) -> Floats:
    _multiplier(draft, "exposure", 0.4)
    eta = draft.eta
    if draft.has("steep slopes", 0.12):
        eta = eta * min(5, 15 / np.abs(eta).max())
    exposure = draft.roles.get("exposure", np.ones(draft.rows))
    return eta + np.log(exposure / np.median(exposure))


def _measurements(draft: _Draft) -> Floats:
    heavy = draft.has("heavy-tailed y", 0.25)
    noise = draft.random.standard_t(draft.one_of(1.5, 3), draft.rows) if heavy else draft.normal()
    if draft.has("unequal variances", 0.3):
        noise *= np.exp(np.clip(draft.one_of(draft.eta, draft.numbers["x0"]), -3, 3))
    steep = draft.has("steep slopes", 0.12)
    y = draft.eta * (draft.one_of(100, 1e4) if steep else 1) + noise
    if draft.has("ties in y", 0.1):
        y = y.round()
    if draft.has("offset in y", 0.15):
        y += draft.one_of(1e3, 1e6, 1.7e9)
    _far_y(draft, y, -999, 99_999, 1e9)
    return y * _unit_of_y(draft)


def _events(draft: _Draft) -> Floats:
    steep = draft.has("steep slopes", 0.15)
    latent = draft.eta * (draft.one_of(5, 30, 300) if steep else 1)
    latent += draft.random.logistic(size=draft.rows)
    rare = draft.has("rare events", 0.25)
    share = draft.one_of(40, 100, 300) / draft.rows if rare else draft.random.uniform(0.05, 0.7)
    y = 1.0 * (latent > np.quantile(latent, 1 - share))
    _avoid_separation(draft, y, needed=(0, 1))
    return y


def _counts(draft: _Draft) -> Floats:
    mean = np.exp(_log_mean(draft)) * draft.one_of(0.2, 1, 5, 100)
    if draft.has("rare events", 0.2):
        mean *= draft.one_of(60, 300) / mean.sum()
    if draft.has("overdispersion", 0.35):
        shape = draft.one_of(0.1, 0.5, 2)
        mean *= draft.random.gamma(shape, 1 / shape, draft.rows)
    y = draft.random.poisson(np.minimum(mean, 1e12)).astype(float)
    _far_y(draft, y, 999, 99_999, 1e9)
    _avoid_separation(draft, y, needed=(1,))
    return y * _unit_of_y(draft)


def _amounts(draft: _Draft) -> Floats:
    shape = draft.one_of(0.5, 2, 20) * np.ones(draft.rows)
    if draft.has("unequal variances", 0.25):
        shape *= np.exp(np.clip(draft.numbers["x0"], -0.7, 2))
    y = np.exp(_log_mean(draft)) * draft.random.gamma(shape, 1 / shape)
    if draft.has("heavy-tailed y", 0.25):
        y *= np.exp(1.5 * draft.normal())
    if draft.has("ties in y", 0.1):
        y = np.ceil(y)
    _far_y(draft, y, 1e-9, 99_999, 1e9)
    return y * _unit_of_y(draft)


def _claims(draft: _Draft) -> Floats:
    """A Poisson number of Gamma amounts."""
    power = draft.options["power"] = draft.one_of(1.05, 1.3, 1.5, 1.5, 1.7, 1.95)
    mean, shape = np.exp(_log_mean(draft)), (2 - power) / (power - 1)
    rate = mean ** (2 - power) * draft.one_of(0.05, 0.3, 3)
    if draft.has("rare events", 0.2):
        rate *= draft.one_of(60, 300) / rate.sum()
    count = draft.random.poisson(np.minimum(rate, 1e12))
    y = draft.random.gamma(shape * count, mean / rate / shape)
    if draft.has("heavy-tailed y", 0.25):
        y *= np.exp(1.5 * draft.normal())
    _far_y(draft, y, 1e-9, 99_999, 1e9)
    _avoid_separation(draft, y, needed=(1,))
    return y * _unit_of_y(draft)


def _overdispersed_counts(draft: _Draft) -> Floats:
    mean = np.exp(_log_mean(draft)) * draft.one_of(0.2, 1, 5, 100)
    if draft.has("rare events", 0.2):
        mean *= draft.one_of(60, 300) / mean.sum()
    if not draft.has("no overdispersion", 0.2):
        shape = draft.one_of(0.1, 0.5, 2, 50)
        mean *= draft.random.gamma(shape, 1 / shape, draft.rows)
    y = draft.random.poisson(np.minimum(mean, 1e12)).astype(float)
    if draft.has("excess zeros", 0.2):
        y *= draft.random.logistic(size=draft.rows) < draft.eta
    _far_y(draft, y, 999, 99_999, 1e9)
    _avoid_separation(draft, y, needed=(1,))
    return y


def _successes(draft: _Draft) -> Floats:
    """Counts out of trials, or their shares alone."""
    random = draft.random
    trials = random.integers(1, draft.one_of(3, 10, 200), draft.rows)
    if draft.has("nearly all single trials", 0.15):
        trials = np.ones(draft.rows, int)
        trials[draft.some_rows(draft.one_of(3, 20))] = 50
    elif draft.has("extreme trials", 0.25):
        trials = np.ceil(trials * np.exp(2.5 * draft.normal())).astype(int)
    eta = draft.eta * (draft.one_of(5, 30) if draft.has("steep slopes", 0.15) else 1)
    eta += draft.has("overdispersion", 0.3) * draft.normal() - 6 * draft.has("rare events", 0.2)
    share = random.binomial(trials, (1 + np.tanh(eta / 2)) / 2) / trials
    _avoid_separation(draft, share, needed=(0, 1))
    if draft.has("proportions", 0.4):
        return share
    draft.roles["trials"] = trials.astype(float)
    return np.round(share * trials)


def _avoid_separation(draft: _Draft, y: Floats, needed: tuple[int, ...]) -> None:
    """Mostly, give each level the responses that it needs, or merge it if it has too few rows."""
    if draft.random.random() < 0.15:
        return
    for codes in draft.codes.values():
        counts = np.bincount(codes)
        codes[counts[codes] < len(needed)] = counts.argmax()
    if len(needed) > 1 and "single-row levels" in draft.messes:
        draft.messes.remove("single-row levels")
    for rows in draft.groups():
        for value in needed:
            if not np.any(np.sign(y[rows]) == value):
                y[rows[np.argmax((2 * value - 1) * draft.eta[rows])]] = value


MODELS: dict[str, Callable[[_Draft], Floats]] = {
    "linear": _measurements,
    "ridge": _measurements,
    "logistic": _events,
    "poisson": _counts,
    "gamma": _amounts,
    "tweedie": _claims,
    "negative-binomial": _overdispersed_counts,
    "probit": _events,
    "logistic shares": _successes,
    "probit shares": _successes,
}


def _turns(number: int) -> list[str]:
    """Later models take later numbers, so that adding one changes no table."""
    return list(MODELS)[:5] if number < 1000 else list(MODELS)[5:10]


def _spoil_numbers(draft: _Draft) -> None:
    """What happens to predictors as they are recorded, and does not reach the response."""
    random, numbers = draft.random, draft.numbers
    # The near sum's small difference would drown in the rounding of a large offset.
    if draft.has("offsets in x", 0 if "near" in numbers else 0.2):
        for name in ("x0", "x1")[: draft.one_of(1, 2)]:
            numbers[name] = numbers[name] + draft.one_of(2000, 1e6, 1.7e9)
    if draft.has("far x", 0.2):
        rows, value = draft.some_rows(draft.one_of(1, 1, 3, 20)), draft.one_of(-999, 99_999, 1e9)
        for name in draft.some_numbers(2):
            numbers[name][rows] = value
            rows = draft.one_of(rows, draft.some_rows(len(rows)))
    if draft.has("units of x", 0.25):
        for name in draft.some_numbers(4):
            numbers[name] = numbers[name] * 10.0 ** random.integers(-9, 10)
    if draft.has("exact collinearity", 0.12):
        copies = [numbers["x0"].copy(), 1.8 * numbers["x0"] + 32 * numbers["x0"].std()]
        if "units of x" not in draft.messes:  # or one term could drown in the other's rounding
            copies.append(numbers["x0"] + numbers["x1"])
        copies += [1.0 * (codes == 1) for codes in draft.codes.values()]
        numbers["copy"] = draft.one_of(*copies)
    if draft.has("constant", 0.08):
        numbers["constant"] = np.full(draft.rows, draft.one_of(0.0, 1.0, 0.1, 2024.0))


def _frame(draft: _Draft) -> pd.DataFrame:
    labels = {
        name: pd.Categorical(np.array([f"{name}{k:02}" for k in range(codes.max() + 1)])[codes])
        for name, codes in draft.codes.items()
    }
    frame = pd.DataFrame(draft.numbers | labels | draft.roles)
    if draft.has("missing values", 0.25):
        for name in draft.random.choice(frame.columns, 2):
            count = int(draft.one_of(0.001, 0.02, 0.15) * draft.rows)
            frame.loc[draft.one_of(draft.some_rows(count), np.arange(count)), name] = np.nan
    if draft.has("sorted rows", 0.3):
        key = draft.one_of("y", "y", "x0", *draft.codes, *draft.roles)
        frame = frame.sort_values(key, ascending=draft.one_of(True, False), kind="stable")
    return frame.reset_index(drop=True)


_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "straight link": lambda u: u,
    "plateaus": lambda u: 2 * np.tanh(u),
    "hinge": lambda u: np.logaddexp(0, 2 * u),
    "steep link": lambda u: np.exp(np.minimum(u, 6)),
    "symmetric link": lambda u: np.minimum(u * u, 30),
    "wiggle": lambda u: u + 0.5 * np.sin(3 * u),
}


def _through_a_link(draft: _Draft) -> Floats:
    """A true single index, which it leaves in `eta`. Some columns have no part in it."""
    draft.eta = draft.numbers["x0"] / np.clip(draft.numbers["x0"], -8, 8).std()
    for name, x in list(draft.numbers.items())[1:]:
        if name[0] == "x" or name == "t1":
            draft.add_effect(x, draft.one_of(0, 1) / np.sqrt(len(draft.numbers)))
    for codes in draft.codes.values():
        draft.eta += draft.one_of(0, 0.5) * draft.random.normal(size=codes.max() + 1)[codes]
    draft.eta -= draft.eta.mean()
    draft.messes.append(link := draft.one_of(*_LINKS))
    mean = _LINKS[link](draft.eta / np.clip(draft.eta, -8, 8).std())
    if link in ("hinge", "steep link") and draft.has("counts", 0.5):
        return draft.random.poisson(mean * draft.random.gamma(1, 1, draft.rows)).astype(float)
    noise = (
        draft.random.standard_t(3, draft.rows)
        if draft.has("heavy-tailed y", 0.25)
        else draft.normal()
    )
    if draft.has("unequal variances", 0.3):
        noise *= np.exp(np.clip(draft.numbers["x0"], -3, 3) / 2)
    y = mean + draft.one_of(0.05, 0.5, 2) * noise + draft.has("offset in y", 0.15) * 1e6
    return y * _unit_of_y(draft)


def messy_table(number: int, model: str | None = None) -> MessyTable:
    """`model` may be sim, which has no plain fit to be judged by and so is not among `MODELS`."""
    random = np.random.default_rng(number)
    turns = _turns(number)
    model, large = model or turns[number % len(turns)], random.random() < 1 / 8
    rows = int(random.integers(100_000, 250_000) if large else random.integers(20_000, 60_000))
    draft = _Draft(random, rows, np.zeros(rows))
    wide = draft.has("many columns", 0 if large else 0.03)
    _plain_numbers(draft, random.integers(50, 70) if wide else random.integers(2, 9))
    _near_collinear(draft)
    _levels(draft, many=draft.has("many levels", 0 if wide else 0.03 if large else 0.08))
    _multiplier(draft, "weights", 0.3)
    draft.roles["y"] = MODELS.get(model, _through_a_link)(draft)
    if model == "sim":
        draft.roles["index"] = draft.eta
    _spoil_numbers(draft)
    options = {"model": model.split()[0], "x": [*draft.numbers, *draft.codes], **draft.options}
    options |= {"seed": number, "threads": 1}
    options |= {role: role for role in draft.roles if role != "index"}
    if not large:
        width = len(draft.numbers) + sum(int(codes.max()) for codes in draft.codes.values())
        pilot = max(rows // draft.one_of(10, 20), 30 * width)
        options |= {"pilot": pilot, "size": draft.one_of(2, 3) * pilot}
    return MessyTable(number, _frame(draft), options, tuple(draft.messes))
