"""A sampler's whole state as a versioned HDF5 file. docs/formats.md describes it."""

import os
from collections import Counter
from dataclasses import asdict, replace
from typing import Any, TypeVar

import h5py

from streamsim.api.sampler import StreamSampler
from streamsim.design.schema import Schema
from streamsim.files.hdf5_file import NewHdf5File
from streamsim.files.kinds import Kind
from streamsim.files.outputs import output
from streamsim.files.trees import check_format, read_tree, reading_stored, write_tree
from streamsim.fitting.stream.pending import Pending
from streamsim.fitting.stream.state import Scoring, StreamState
from streamsim.fitting.stream.stretches import Stretch
from streamsim.models.catalogue import fit_from_state, fit_state, make_model
from streamsim.models.moments import Moments
from streamsim.models.scan_kernels import Metric
from streamsim.models.scoring import Scorer
from streamsim.passes.passes import Tally
from streamsim.sampling.top import Top
from streamsim.system.interrupts import kept_interrupts

FORMAT, FORMAT_VERSION = "streamsim-sampler", 1
Sampler = TypeVar("Sampler", bound=StreamSampler)


@kept_interrupts()
def save(sampler: StreamSampler, path: str | os.PathLike[str], force: bool) -> None:
    prior, state = sampler._prior, sampler._state
    tree = {
        "options": asdict(sampler._selection) | asdict(sampler._method),
        "prior": prior and {"fit": fit_state(prior[0]), "schema": asdict(prior[1])},
        "rows_seen": sampler._seen,
        "seconds": sampler._seconds,
        "tally": sampler._tally._asdict(),
        "batches": list(sampler._batches.items()),
        "block_rows": sampler._pending.capacity,
        "pending": sampler._pending.rows(),
        "responses": state and sampler._model.responses,
        "state": state and _state_tree(state),
    }
    with output(path, Kind.SAMPLER, force=force) as draft, NewHdf5File(draft) as file:
        write_tree(file, "/", FORMAT, FORMAT_VERSION, tree)


@kept_interrupts()
def restore(kind: type[Sampler], path: str | os.PathLike[str]) -> Sampler:
    with reading_stored(path, "sampler"), h5py.File(path) as file:
        check_format(path, file.attrs, FORMAT, FORMAT_VERSION)
        tree = read_tree(file)
        sampler = kind(**tree["options"])
        if prior := tree["prior"]:
            sampler._prior = fit_from_state(prior["fit"]), Schema.from_state(prior["schema"])
        sampler._seen, sampler._seconds = tree["rows_seen"], tree["seconds"]
        sampler._tally, sampler._batches = Tally.from_state(tree["tally"]), dict(tree["batches"])
        sampler._pending = Pending(tree["block_rows"])
        sampler._pending.append(tree["pending"], 0, len(tree["pending"].get("y", ())))
        if tree["state"]:
            sampler._state = _state_from(tree["state"])
            model = make_model(sampler._method, sampler._state.schema)
            sampler._model = replace(model, responses=tuple(tree["responses"]))
        return sampler


def _state_tree(state: StreamState) -> dict[str, Any]:
    def top(top: Top) -> dict[str, Any]:
        return {"rows": top.rows(), "size": top.size, "cutoff": top.cutoff}

    now = state.scoring
    scoring = now and vars(now) | {
        "scorer": now.scorer.metric._asdict(),
        "schema": asdict(now.schema),
    }
    return vars(state) | {
        "schema": asdict(state.schema),
        "sample": top(state.sample),
        "reservoir": top(state.reservoir),
        "stretches": [
            {
                "guide": fit_state(s.guide),
                "schema": asdict(s.schema),
                "gram": s.gram,
                "weight": s.weight,
            }
            for s in state.stretches
        ],
        "scoring": scoring,
        "moments": [asdict(fold) for fold in state.moments] if state.moments else None,
    }


def _state_from(tree: dict[str, Any]) -> StreamState:
    def top(stored: dict[str, Any]) -> Top:
        restored = Top(stored["size"], stored["cutoff"])
        if len(stored["rows"]["key"]):
            restored.add(stored["rows"]["key"], stored["rows"])
        return restored

    stretches = [
        Stretch(fit_from_state(s["guide"]), Schema.from_state(s["schema"]), s["gram"], s["weight"])
        for s in tree["stretches"]
    ]
    if now := tree["scoring"]:
        scorer = Scorer(stretches[now["stretch"]].guide, Metric(**now["scorer"]))
        now = Scoring(**now | {"scorer": scorer, "schema": Schema.from_state(now["schema"])})
    restored = {
        "schema": Schema.from_state(tree["schema"]),
        "sample": top(tree["sample"]),
        "reservoir": top(tree["reservoir"]),
        "level_counts": Counter(tree["level_counts"]),
        "stretches": stretches,
        "scoring": now,
        "moments": tree["moments"] and [Moments(**fold) for fold in tree["moments"]],
    }
    return StreamState(**tree | restored)
