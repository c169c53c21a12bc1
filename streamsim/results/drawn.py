"""A drawn sample as a table for other libraries, and as a file that gives the same fit again."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from streamsim.design.schema import Schema
from streamsim.files.hdf5_file import NewHdf5File
from streamsim.files.kinds import Kind
from streamsim.files.trees import check_format, read_tree, reading_stored, write_tree
from streamsim.files.writers import table_writer
from streamsim.fitting.estimate import Evidence
from streamsim.interface.options import Method, Selection, split_options
from streamsim.models.catalogue import fit_from_state, fit_state, scaling_from_state
from streamsim.models.model import Population
from streamsim.models.moments import Moments
from streamsim.numerics.arrays import Floats, Ints
from streamsim.passes.passes import Tally
from streamsim.sampling.sample import Sample, block_from
from streamsim.system.interrupts import kept_interrupts

FORMAT, FORMAT_VERSION = "streamsim-sample", 1
_DESIGN = "design"


@dataclass(frozen=True, eq=False, repr=False)
class Drawn:
    """Rows that, with their weights, stand for the table. `drawn["weight"]` is a column."""

    evidence: Evidence
    schema: Schema
    selection: Selection
    method: Method
    kept: dict[str, np.ndarray]
    facts: dict[str, Any]
    inputs: tuple[Path, ...] = ()

    @property
    def row(self) -> Ints:
        return self.evidence.sample.rows.row

    @property
    def X(self) -> Floats:
        """With categories dummy-coded; `columns` names its columns."""
        return self.evidence.sample.rows.x

    @property
    def y(self) -> Floats:
        return self.evidence.sample.rows.y

    @property
    def offset(self) -> Floats | None:
        """With the log of any exposure included."""
        return self.evidence.sample.rows.offset

    @property
    def weight(self) -> Floats:
        return np.asarray(self.evidence.sample.weighted().weight)

    @property
    def columns(self) -> list[str]:
        return self.schema.columns

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.to_dict()[name]

    def __repr__(self) -> str:
        return f"<streamsim.Drawn: {len(self):,} of {self.evidence.tally.used:,} rows>"

    def to_dict(self) -> dict[str, np.ndarray]:
        """Columns for a data frame: row, weight, the predictors, the response, offset and kept."""
        table: dict[str, np.ndarray] = {"row": self.row, "weight": self.weight}
        roles = self.roles()
        table |= dict(zip(roles["x"] + roles["linear"], self.X.T, strict=True)) | {
            roles["y"]: self.y
        }
        if self.offset is not None:
            table[roles["offset"]] = self.offset
        for name, column in self.kept.items():
            if name not in (*self.columns, self.schema.response):
                table[_unused(name, table)] = column
        return table

    def roles(self) -> dict[str, Any]:
        """The options that fit the table. A name that is taken gets underscores appended."""
        names = ["row", "weight"]
        offset = self.schema.offset if self.schema.offset and not self.schema.exposure else "offset"
        for name in (*self.columns, self.schema.response or "y", offset):
            names.append(_unused(name, names))
        split = 2 + len(self.columns) - self.schema.linear_columns
        return {
            "x": names[2:split],
            "linear": names[split:-2],
            "y": names[-2],
            "offset": None if self.offset is None else names[-1],
            "weights": "weight",
        }

    @kept_interrupts()
    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """As .csv, .parquet or .h5; only the last records the design."""
        attributes = {"response": self.roles()["y"]}
        with table_writer(
            path, Kind.SAMPLE, self.inputs, force, rows=len(self), attributes=attributes
        ) as writer:
            writer.append(self.to_dict())
            if isinstance(file := getattr(writer, "file", None), NewHdf5File):
                write_tree(file, _DESIGN, FORMAT, FORMAT_VERSION, self._design())

    def _design(self) -> dict[str, Any]:
        evidence, sample = self.evidence, self.evidence.sample
        return {
            "options": asdict(self.selection) | asdict(self.method),
            "schema": asdict(self.schema),
            "facts": self.facts,
            "own_weight": sample.rows.weight,
            "weight": sample.weight,
            "noise": sample.noise,
            "draws": sample.draws,
            "scaling": asdict(evidence.table.scaling),
            "tally": evidence.tally._asdict(),
            "start": evidence.start and fit_state(evidence.start),
            "whitener": evidence.whitener,
            "auxiliaries": evidence.auxiliaries,
            "moments": evidence.moments and [asdict(fold) for fold in evidence.moments],
        }


def is_sample_file(source: Any) -> bool:
    if not (isinstance(source, str | os.PathLike) and Path(source).is_file()):
        return False
    try:
        with h5py.File(source) as file:
            return _DESIGN in file and file[_DESIGN].attrs.get("format") == FORMAT
    except OSError:
        return False  # the sources layer says what is wrong with it


def load_sample(path: str | os.PathLike[str]) -> Drawn:
    with reading_stored(path, "sample"), h5py.File(path) as file:
        check_format(path, file[_DESIGN].attrs, FORMAT, FORMAT_VERSION)
        design = read_tree(file[_DESIGN])
        schema = Schema.from_state(design["schema"])
        width = len(schema.columns)

        def column(position: int) -> Any:
            return file[f"columns/{position}"][()]

        x = np.column_stack([column(2 + j) for j in range(width)])
        arrays = {"row": column(0), "x": x, "y": column(2 + width), "weight": design["own_weight"]}
        arrays["offset"] = column(3 + width) if schema.offset or schema.exposure else None
        tally = Tally.from_state(design["tally"])
        evidence = Evidence(
            Sample(block_from(arrays), design["weight"], design["noise"], design["draws"]),
            Population(tally.used, scaling_from_state(design["scaling"])),
            tally,
            design["start"] and fit_from_state(design["start"]),
            design["whitener"],
            design["auxiliaries"],
            design["moments"] and [Moments(**fold) for fold in design["moments"]],
        )
        selection, method, _ = split_options(design["options"])
        return Drawn(evidence, schema, selection, method, {}, design["facts"], (Path(path),))


def _unused(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name
