import gc
import os

import h5py
import numpy as np
import pytest

from streamsim.api.simulation import DESIGNS, blocks
from streamsim.interface.errors import StreamsimError
from streamsim.interface.options import Selection
from streamsim.numerics.block import Block
from streamsim.sources.source import open_source

_OPENING = ("arrays", "response", "schema", "first_row")


def pytest_configure():
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already fill the cores
    gc.set_threshold(200_000)  # compiling makes many objects, which each collection would visit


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


@pytest.fixture
def xy():
    """Multiples of 1/8, which every float type holds exactly."""
    values = np.random.default_rng(0).integers(-800, 800, (3000, 6)) / 8
    return values[:, :5].copy(), values[:, 5].copy()


@pytest.fixture
def write(tmp_path):
    def write(datasets, name="t.h5", attrs=None, chunks=None, **options):
        with h5py.File(tmp_path / name, "w") as file:
            for path, values in datasets.items():
                shape = chunks and chunks[: np.ndim(values)]
                file.create_dataset(path, data=values, chunks=shape, **options)
            for path, attributes in (attrs or {}).items():
                file[path].attrs.update(attributes)
        return tmp_path / name

    return write


@pytest.fixture
def opened():
    sources = []

    def opened(data, **options):
        opening = {name: options.pop(name) for name in _OPENING if name in options}
        sources.append(open_source(data, Selection(**options), **opening))
        return sources[-1]

    yield opened
    for source in sources:
        source.close()


@pytest.fixture
def read(opened):
    """The whole table, read in blocks that line up with nothing, and its schema."""

    def read(data, **options):
        with opened(data, **options) as source:
            starts = range(source.start, source.stop, 701)
            blocks = (source.read(slice(at, min(at + 701, source.stop))) for at in starts)
            return Block.concatenate([Block.concatenate([b]) for b in blocks]), source.schema

    return read


@pytest.fixture
def refused(read):
    def refused(message, data, **options):
        with pytest.raises(StreamsimError, match=message) as caught:
            read(data, **options)
        assert "\n" not in str(caught.value)

    return refused
