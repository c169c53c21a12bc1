"""A stream as the plain values and arrays of a stored sampler. docs/formats.md describes them."""

import os
from collections import Counter
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import h5py
import numpy as np

from streamsim.api.batch_ids import untyped_id
from streamsim.design.levels import Census
from streamsim.design.schema import Schema
from streamsim.files.hdf5_file import NewHdf5File
from streamsim.files.kinds import Kind
from streamsim.files.outputs import output
from streamsim.files.trees import check_format, read_tree, reading_stored, write_tree
from streamsim.fitting.stream.level_sums import LevelSums
from streamsim.fitting.stream.pending import Pending
from streamsim.fitting.stream.state import Scoring, StreamState
from streamsim.fitting.stream.stream import Stream
from streamsim.fitting.stream.stretches import Stretch
from streamsim.interface.options import split_options
from streamsim.models.catalogue import fit_from_state, make_model
from streamsim.models.fit import Fit
from streamsim.models.moments import Moments
from streamsim.passes.loop import Tally
from streamsim.passes.memory import Budget
from streamsim.passes.scan_kernels import Metric
from streamsim.passes.scoring import Scorer
from streamsim.passes.stream_plan import StreamPlan
from streamsim.passes.sums import Variation
from streamsim.sampling.sample import block_from
from streamsim.sampling.top import Top
from streamsim.system.interrupts import kept_interrupts

FORMAT, FORMAT_VERSION = "streamsim-sampler", 2


class Checkpoint(NamedTuple):
    options: dict[str, Any]
    prior: tuple[Fit, Schema] | None
    batches: dict[str, str]
    stream: Stream | None


@kept_interrupts()
def save_checkpoint(saved: Checkpoint, path: str | os.PathLike[str], force: bool) -> None:
    options, prior, batches, stream = saved
    tree: dict[str, Any] = {
        "options": options,
        "prior": prior and {"fit": prior[0].state(), "schema": prior[1].state()},
        "batches": list(batches.items()),
        "state": None,
    }
    if stream:
        tree |= {
            "census": stream.census.state(),
            "rows_seen": stream.seen,
            "seconds": stream.seconds,
            "tally": stream.tally._asdict(),
            "block_rows": stream.pending.capacity,
            "kept_bytes": stream.kept_bytes,
            "pending": stream.pending.rows(),
            "responses": stream.model.classes,
            "state": _state_tree(stream.state),
        }
    with output(path, Kind.SAMPLER, force=force) as draft, NewHdf5File(draft) as file:
        write_tree(file, "/", FORMAT, FORMAT_VERSION, tree)


def load_checkpoint(path: str | os.PathLike[str], errors: str | None = None) -> Checkpoint:
    """Its stream has yet to be given threads and a budget."""
    with reading_stored(path, "sampler"), h5py.File(path) as file:
        check_format(path, file.attrs, FORMAT, FORMAT_VERSION)
        tree = read_tree(file)
        if file.attrs["format_version"] == 1:
            _migrate_version_1(tree)
        tree["options"] |= {"errors": errors} if errors else {}
        prior, stream = tree["prior"], None
        prior = prior and (fit_from_state(prior["fit"]), Schema.from_state(prior["schema"]))
        if tree["state"]:
            census, waiting = Census.from_state(tree["census"]), tree["pending"]
            model = make_model(split_options(tree["options"])[1], census.schema)
            state, capacity = _state_from(tree["state"]), tree["block_rows"]
            plan = StreamPlan.ample(model.method, state.schema, 1, state.is_short)
            stream = Stream(
                replace(model, classes=tuple(tree["responses"])),
                census,
                state,
                Pending(capacity).plus(waiting, 0, len(waiting.get("y", ()))),
                replace(plan, pending=capacity, size=state.sample.size, pilot=state.reservoir.size),
                Budget(),
                prior,
                Tally.from_state(tree["tally"]),
                tree["rows_seen"],
                tree["seconds"],
                kept_bytes=tree.get("kept_bytes", 0),
            )
        return Checkpoint(tree["options"], prior, dict(tree["batches"]), stream)


def _migrate_version_1(tree: dict[str, Any]) -> None:
    """It counted levels by their 0/1 columns, and tallied rows only once they had waited."""
    tree["batches"] = [(untyped_id(name), sums) for name, sums in tree["batches"]]
    if not (state := tree["state"]):
        return
    schema, tally = Schema.from_state(state["schema"]), tree["tally"]
    counts, variation = Counter(state.pop("level_counts")), Variation.of(len(schema.columns))
    for top in (state["sample"], state["reservoir"]):
        variation.watch(top["rows"].get("x", variation.bounds[:0]))
    state.update(variation=variation.bounds, moments=state["moments"] or [])
    # Its scores were times the rows' weights, not times the weights over their mean.
    mean_weight = float(np.mean(state["reservoir"]["rows"].get("weight", 1.0)))
    state["weight"], sample = mean_weight * state["used"], state["sample"]
    sample["cutoff"] /= mean_weight
    for name in sample["rows"].keys() & {"key", "score"}:
        sample["rows"][name] = sample["rows"][name] / mean_weight
    if tree["pending"]:
        waiting = block_from(tree["pending"])
        tally["dropped"] += len(waiting) - len(waiting.complete())
        counts.update(dict(zip(schema.columns, waiting.complete().x.sum(axis=0), strict=True)))
        x = waiting.x[np.isfinite(waiting.y)] if tree["options"]["where"] else waiting.x
        gaps = dict(zip(schema.columns, (~np.isfinite(x)).sum(axis=0).tolist(), strict=True))
        missing = Counter(
            {term.name: gaps[term.columns[0]] for term in schema.terms if term.columns}
        )
        tally["missing"] = Counter(tally["missing"]) + missing
    levels = {
        term.name: {level: int(counts[f"{term.name}[{level}]"]) for level in term.levels}
        for term in schema.terms
        if term.levels
    }
    references = dict(text.partition("=")[::2] for text in tree["options"]["reference"])
    tree["census"] = {"schema": state["schema"], "references": references, "counts": levels}
    tree["census"] |= {"filters": [tree["options"]["where"]], "began_in_version_1": True}


def _state_tree(state: StreamState) -> dict[str, Any]:
    def top(top: Top) -> dict[str, Any]:
        return {"rows": top.rows(), "size": top.size, "cutoff": top.cutoff}

    now = state.scoring
    scoring = now and vars(now) | {
        "scorer": now.scorer.metric._asdict(),
        "schema": now.schema.state(),
    }
    return vars(state) | {
        "schema": state.schema.state(),
        "sample": top(state.sample),
        "reservoir": top(state.reservoir),
        "stretches": [
            {
                "guide": s.guide.state(),
                "schema": s.schema.state(),
                "gram": s.gram,
                "weight": s.weight,
            }
            for s in state.stretches
        ],
        "scoring": scoring,
        "moments": [asdict(fold) for fold in state.moments],
        "variation": state.variation.bounds,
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
        stretch = stretches[now["stretch"]]
        layout = stretch.schema.layout if tree.get("is_short") else None
        scorer = Scorer(stretch.guide, Metric(**now["scorer"]), layout=layout)
        now = Scoring(**now | {"scorer": scorer, "schema": Schema.from_state(now["schema"])})
    restored = {
        "schema": Schema.from_state(tree["schema"]),
        "sample": top(tree["sample"]),
        "reservoir": top(tree["reservoir"]),
        "variation": Variation(tree["variation"]),
        "stretches": stretches,
        "levels": LevelSums(*tree["levels"]) if tree.get("levels") else None,
        "scoring": now,
        "moments": [Moments(**fold) for fold in tree["moments"]],
    }
    return StreamState(**tree | restored)
