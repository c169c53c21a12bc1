import io

import pyarrow as pa
import pytest

from streamsim.interface.errors import StreamsimError
from streamsim.tables.text import delimited
from streamsim.tables.text.batches import read_batches


@pytest.fixture
def pipe(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 256)
    monkeypatch.setattr(delimited, "CHUNK_ROWS", 50)
    return lambda text: monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode()))
    )


def test_whole_numbers_are_floats_unless_exact(pipe):
    pipe("id,x,g\n" + f"{2**62 + 1},1,a\n" * 300 + "5,2.5,\n")
    batches = list(read_batches("-", exact=["id"]))
    table = pa.Table.from_batches(batches)
    assert len(batches) > 1
    assert table.schema.types == [pa.int64(), pa.float64(), pa.string()]
    assert table.to_pylist()[-2:] == [
        {"id": 2**62 + 1, "x": 1.0, "g": "a"},
        {"id": 5, "x": 2.5, "g": None},
    ]


def test_late_text_among_numbers_names_its_line(pipe):
    pipe("x,y\n" + "1,2\n" * 300 + "".join(f"1,w{i}\n" for i in range(9)))
    with pytest.raises(StreamsimError, match=r'standard input, line 302: column "y".*"w0"'):
        list(read_batches("-"))


def test_an_empty_pipe(pipe):
    pipe("")
    with pytest.raises(StreamsimError, match="standard input: it is empty"):
        list(read_batches("-"))
