"""The kinds of output, and how to tell from a file's content that it is one."""

import csv
import json
import re
from enum import Enum
from pathlib import Path

from streamsim.files.labels import sheet_columns
from streamsim.interface.errors import import_extra

KIND_ATTRIBUTE = "streamsim_output"
_HEAD_BYTES = 2**20
_IMAGE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|(<\?xml[^>]*>\s*)?(<!DOCTYPE svg[^>]*>\s*)?<svg\b")
_MODEL = re.compile(rb'\{\s*"format":\s*"streamsim-model"')
_PREDICTED = [["prediction", *a, *b] for a in ([], ["index"]) for b in ([], ["lower", "upper"])]
_OF_CLASSES = re.compile(r"\0prediction(\0(probability|index|lower|upper)\[[^\0]*\]){2,}\Z")


class Kind(Enum):
    MODEL = "a model"
    PLOT = "a plot"
    PREDICTION = "a prediction"
    SAMPLE = "a sample"
    SAMPLER = "a sampler's state"
    SHEET = "a label sheet"
    SIMULATION = "a simulated table"
    TABLE = "an imported table"


_FORMATS = {
    "streamsim-sample": Kind.SAMPLE,
    "streamsim-sampler": Kind.SAMPLER,
    "streamsim-simulation": Kind.SIMULATION,
}


def kinds_of(path: Path) -> set[Kind]:
    """The outputs that the file can be: none for anyone else's file, or for a damaged one."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    try:
        if head.startswith(b"\x89HDF"):
            return _hdf5_kinds(path)
        if head.startswith(b"PAR1"):
            return _table_kinds(
                import_extra("pyarrow.parquet", "arrow").read_metadata(path).schema.names
            )
        # Most PDFs are documents, not images.
        if _IMAGE.match(head) or (head.startswith(b"%PDF") and b"/Creator (Matplotlib" in head):
            return {Kind.PLOT}
        text = head.decode("utf-8-sig", errors="replace")
        if text.lstrip().startswith("{"):
            is_model = _MODEL.match(head) or json.loads(text)["format"] == "streamsim-model"
            return {Kind.MODEL} if is_model else set()
        if sheet_columns(path):
            return {Kind.SHEET}
        return _table_kinds(next(csv.reader(text.splitlines(keepends=True)), []))
    except OSError, ValueError, KeyError, TypeError, RuntimeError, csv.Error:
        return set()


def _table_kinds(names: list[str]) -> set[Kind]:
    """By where `predict` and `sample` put their own columns."""
    matches = {
        Kind.PREDICTION: any(names[-len(last) :] == last for last in _PREDICTED)
        or bool(_OF_CLASSES.search("\0".join(["", *names]))),
        Kind.SAMPLE: names[:2] == ["row", "weight"] and len(names) > 3,
    }
    return {kind for kind, matched in matches.items() if matched}


def _hdf5_kinds(path: Path) -> set[Kind]:
    import h5py

    with h5py.File(path) as file:
        for group in (file, file.get("design", file)):
            if kind := _FORMATS.get(str(group.attrs.get("format"))):
                return {kind}
        if KIND_ATTRIBUTE in file.attrs:
            return {Kind[file.attrs[KIND_ATTRIBUTE].upper()]}
        if "streamsim_table" not in file.attrs:
            return set()
        # A table that does not name its kind. Only import stores columns in chunks.
        predicted = Kind.PREDICTION in _table_kinds(list(file.attrs["columns"]))
        return {Kind.PREDICTION if predicted and not file["prediction"].chunks else Kind.TABLE}
