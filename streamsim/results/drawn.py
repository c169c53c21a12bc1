"""A drawn sample as a table for other libraries, and as a file that gives the same fit again."""

import json
import os
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from streamsim.design.classes import class_column
from streamsim.design.schema import Schema
from streamsim.files.hdf5_file import NewHdf5File
from streamsim.files.kinds import Kind
from streamsim.files.trees import check_format, read_tree, reading_stored, write_tree
from streamsim.files.writers import table_writer
from streamsim.fitting.evidence import Checked, Evidence, Provenance
from streamsim.interface.options import Method, Selection, split_options
from streamsim.models.catalogue import fit_from_state
from streamsim.models.model import Population
from streamsim.models.moments import Moments, Scaling
from streamsim.numerics.arrays import Floats, Ints
from streamsim.numerics.block import Block
from streamsim.passes.loop import Tally
from streamsim.sampling.sample import Sample
from streamsim.sources.originals import Original
from streamsim.system.interrupts import kept_interrupts

FORMAT, FORMAT_VERSION = "streamsim-sample", 2
_DESIGN = "design"


@dataclass(frozen=True, eq=False, repr=False)
class Drawn:
    """Rows that, with their weights, stand for the table. `drawn["weight"]` is a column."""

    evidence: Evidence
    schema: Schema
    selection: Selection
    method: Method
    kept: dict[str, np.ndarray]
    originals: dict[str, Original] = field(default_factory=dict)

    @property
    def row(self) -> Ints:
        return self.evidence.sample.rows.row

    @property
    def X(self) -> Floats:
        """With categories dummy-coded; `columns` names its columns."""
        return self.evidence.sample.rows.x

    @property
    def y(self) -> np.ndarray:
        y = self.evidence.sample.rows.y
        return class_column(self.schema, y) if self.schema.classes else y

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
            path,
            Kind.SAMPLE,
            self.evidence.provenance.inputs,
            force,
            rows=len(self),
            attributes=attributes,
        ) as writer:
            writer.append(self.to_dict())
            if isinstance(file := getattr(writer, "file", None), NewHdf5File):
                write_tree(file, _DESIGN, FORMAT, FORMAT_VERSION, self._design(file))

    def _design(self, file: h5py.File) -> dict[str, Any]:
        evidence, sample = self.evidence, self.evidence.sample
        return {
            "options": asdict(self.selection) | asdict(self.method),
            "schema": self.schema.state(),
            "provenance": vars(evidence.provenance) | {"source": "", "inputs": (), "seconds": {}},
            "checksum": _checksum(file),
            "originals": [[name, *original] for name, original in self.originals.items()],
            "classes": sample.rows.y if self.schema.classes else None,
            "own_weight": sample.rows.weight,
            "weight": sample.weight,
            "noise": sample.noise,
            "draws": sample.draws,
            "scaling": asdict(evidence.table.scaling),
            "tally": evidence.tally._asdict(),
            "start": evidence.start and evidence.start.state(),
            "start_rows": evidence.start_rows,
            "checked": evidence.checked and evidence.checked.state(),
            "whitener": evidence.whitener,
            "auxiliaries": evidence.auxiliaries,
            "moments": evidence.table.moments and [asdict(fold) for fold in evidence.table.moments],
        }


def is_sample_file(source: Any) -> bool:
    if not (isinstance(source, str | os.PathLike) and Path(source).is_file()):
        return False
    try:
        with h5py.File(source) as file:
            return _DESIGN in file and file[_DESIGN].attrs.get("format") == FORMAT
    except OSError:
        return False  # the sources layer says what is wrong with it


class Outline(NamedTuple):
    """What a stored sample says of itself before it is loaded."""

    rows: int
    columns: int
    auxiliaries: int
    design_bytes: int
    options: dict[str, Any]


def outline_sample(path: str | os.PathLike[str]) -> Outline:
    with reading_stored(path, "sample"), h5py.File(path) as file:
        design = file[_DESIGN]
        check_format(path, design.attrs, FORMAT, FORMAT_VERSION)
        tree, size = (
            json.loads(design["json"][()].tobytes()),
            sum(a.nbytes for a in design.values()),
        )
        columns = Schema.from_state(tree["schema"]).width
        auxiliaries = design[tree["whitener"]["$dataset"]].shape[1] if tree["whitener"] else 0
        return Outline(len(file["columns/0"]), columns, auxiliaries, size, dict(tree["options"]))


def load_sample(path: str | os.PathLike[str]) -> Drawn:
    with reading_stored(path, "sample"), h5py.File(path) as file:
        check_format(path, file[_DESIGN].attrs, FORMAT, FORMAT_VERSION)
        design = read_tree(file[_DESIGN])
        if file[_DESIGN].attrs["format_version"] == 1:
            _migrate_version_1(design, file)
        if design["checksum"] != _checksum(file):
            raise ValueError("its columns were changed after it was written")
        schema, tally = Schema.from_state(design["schema"]), Tally.from_state(design["tally"])
        width, columns = len(schema.columns), file["columns"]
        x = np.empty((len(design["weight"]), width))
        for j in range(width):
            x[:, j] = columns[str(2 + j)][()]
        offset = columns[str(3 + width)][()] if schema.offset or schema.exposure else None
        y = design["classes"] if schema.classes else columns[str(2 + width)][()]
        rows = Block(columns["0"][()], x, y, offset, design["own_weight"])
        moments = design["moments"] and [Moments(**fold) for fold in design["moments"]]
        evidence = Evidence(
            Sample(rows, design["weight"], design["noise"], design["draws"]),
            Population(tally.used, Scaling.from_state(design["scaling"]), moments),
            tally,
            Provenance(**design["provenance"] | {"source": str(path), "inputs": (Path(path),)}),
            design["start"] and fit_from_state(design["start"]),
            design["start_rows"],
            design["whitener"],
            design["auxiliaries"],
            design["checked"] and Checked.from_state(design["checked"]),
        )
        selection, method, _ = split_options(design["options"])
        originals = {name: Original(*rest) for name, *rest in design.get("originals", ())}
        return Drawn(evidence, schema, selection, method, {}, originals)


def _checksum(file: h5py.File) -> int:
    """Of the columns, which are stored as any table's are, for other programs to read."""
    checksum = 0
    for at in range(len(file["columns"])):
        values = file[f"columns/{at}"][()]
        checksum = zlib.crc32(b"\0".join(values) if values.dtype.hasobject else values, checksum)
    return checksum


def _migrate_version_1(design: dict[str, Any], file: h5py.File) -> None:
    """It has no checksum of its columns, but holds its weights twice."""
    facts, weight, own = design["facts"], design["weight"], design["own_weight"]
    is_intact = np.array_equal(file["columns/1"][()], weight if own is None else weight * own)
    start_rows = facts["pilot_rows"] if facts.get("rounds") == 1 else len(weight)
    design.update(
        provenance=facts,
        checked=None,
        start_rows=start_rows,
        checksum=_checksum(file) if is_intact else None,
    )


def _unused(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name
