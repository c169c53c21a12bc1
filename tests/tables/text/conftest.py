import tempfile

import pytest

from streamsim.tables.text import blocks, delimited


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARS", 256)
    monkeypatch.setattr(blocks, "BLOCK_CHARS", 256)
    monkeypatch.setattr(blocks, "_FOOTER_CHARS", 64)
    monkeypatch.setattr(delimited, "CHUNK_ROWS", 50)


@pytest.fixture
def pipe(monkeypatch):
    def feed(content):
        data = content.encode() if isinstance(content, str) else content
        held = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        held.write(data)
        held.seek(0)
        monkeypatch.setattr("sys.stdin", held)

    return feed
