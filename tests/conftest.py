import h5py
import numpy as np
import pytest

from streamsim.simulation import DESIGNS, blocks


@pytest.fixture(scope="session")
def simulate():
    """X, y and the true coefficients of a design."""

    def make(design, rows, seed=0, columns=12):
        x, y = map(np.concatenate, zip(*blocks(DESIGNS[design], rows, seed, columns), strict=True))
        return x, y, DESIGNS[design].coefficients(columns)

    return make


@pytest.fixture
def write_xy(tmp_path):
    def write(x, y=None, name="table.h5", columns=None, **options):
        with h5py.File(tmp_path / name, "w") as file:
            dataset = file.create_dataset("X", data=x, **options)
            if columns:
                dataset.attrs["columns"] = columns
            if y is not None:
                file["y"] = y
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def distance():
    """The squared gap between two fits' coefficients, in the second's standard errors."""

    def measure(fit, full):
        gap, precision = (
            fit.coef - full.coef,
            np.linalg.pinv(full.covariance, 1e-10, hermitian=True),
        )
        return gap @ precision @ gap / np.linalg.matrix_rank(precision)

    return measure


@pytest.fixture(scope="session")
def shop():
    """Columns with a category whose last level comes late, an exposure and an ID."""
    random, rows = np.random.default_rng(5), 40_000
    town = random.choice(["Oslo", "Bern", "Lyon"], rows, p=[0.2, 0.5, 0.3]).astype(object)
    town[30_000::50] = "Aach"
    price, days = random.normal(10, 2, rows), random.uniform(1, 5, rows)
    effect = 0.2 * (price - 10) + 0.4 * (town == "Oslo") - 0.5 * (town == "Aach")
    return {
        "id": 2**60 + np.arange(rows),
        "price": price,
        "age": random.uniform(0, 1, rows),
        "town": town,
        "days": days,
        "spend": np.sin(effect) + 0.1 * random.standard_normal(rows),
        "visits": random.poisson(days * np.exp(effect)).astype(float),
        "bought": np.where(random.logistic(size=rows) < effect, "yes", "no").astype(object),
    }
