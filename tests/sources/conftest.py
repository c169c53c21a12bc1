"""One small table, and ways to write and read it."""

import h5py
import numpy as np
import pytest

from streamsim.block import Block
from streamsim.errors import StreamsimError
from streamsim.options import Selection
from streamsim.sources.source import open_source

_OPENING = ("arrays", "response", "schema", "first_row")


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
