"""Nested dicts and lists of plain values and arrays, in an HDF5 group. Nothing is pickled."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import h5py
import numpy as np

from streamsim.files.hdf5_file import NewHdf5File
from streamsim.interface.errors import StreamsimError
from streamsim.system.interrupts import kept_interrupts


def write_tree(
    file: NewHdf5File, place: str, format: str, version: int, tree: dict[str, Any]
) -> None:
    """The tree goes to the dataset `json`, with each array replaced by its dataset's name."""

    def store(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value.item()
        name = str(len(group))
        if value.dtype.kind in "OU":
            value = np.frombuffer(json.dumps(value.tolist()).encode(), np.uint8)
            kind = "text"
        else:
            kind = value.dtype.str
            value = value.view(np.int64) if value.dtype.kind in "mM" else value
        group.create_dataset(name, data=value, fletcher32=bool(value.size))
        return {"$dataset": name, "$type": kind}

    with file.changing():
        group = file.require_group(place)
        group.attrs.update(format=format, format_version=version)
        text = json.dumps(tree, default=store).encode()
        group.create_dataset("json", data=np.frombuffer(text, np.uint8), fletcher32=True)


def read_tree(group: h5py.Group) -> dict[str, Any]:
    def restore(entry: dict[str, Any]) -> Any:
        if entry.keys() != {"$dataset", "$type"}:
            return entry
        value = group[entry["$dataset"]][()]
        if entry["$type"] == "text":
            return np.array(json.loads(value.tobytes()), object)
        return value.astype(entry["$type"], copy=False)

    return dict(json.loads(group["json"][()].tobytes(), object_hook=restore))


@contextlib.contextmanager
def reading_stored(path: object, what: str) -> Iterator[None]:
    """Turn whatever a missing or damaged stored file raises into one clear line."""
    with kept_interrupts():
        try:
            yield
        except StreamsimError:
            raise
        except FileNotFoundError:
            raise StreamsimError(f"{path}: no such file") from None
        except (
            OSError,
            ValueError,
            KeyError,
            TypeError,
            IndexError,
            AttributeError,
            RecursionError,
            RuntimeError,
        ) as error:
            detail = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise StreamsimError(
                f"{path}: is damaged, or is not a streamsim {what} ({detail})"
            ) from None


def check_format(path: object, state: Mapping[str, Any], name: str, newest: int) -> None:
    if state["format"] != name:
        raise ValueError(f"its format is {state['format']}")
    if state["format_version"] > newest:
        raise StreamsimError(
            f"{path}: has format version {state['format_version']}, and this streamsim reads up to "
            f"{newest}. Upgrade streamsim"
        )
