"""`fit`, `sample` and `select`: from a source and options to a result."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamsim.files.kinds import Kind
from streamsim.files.outputs import check_output
from streamsim.fitting.estimate import Estimate, estimate
from streamsim.fitting.exact import fit_exactly
from streamsim.fitting.labelling import Measure, Picks, fit_labels, pick_rows
from streamsim.fitting.response_free import fit_response_free
from streamsim.fitting.rounds import fit_by_rounds
from streamsim.interface.errors import StreamsimError, naming
from streamsim.interface.options import Selection, split_arrays, split_options
from streamsim.interface.progress import Progress, silent
from streamsim.models.catalogue import make_model
from streamsim.models.model import Model
from streamsim.passes.job import Job, Setting, start_job
from streamsim.results.drawn import Drawn, is_sample_file, load_sample
from streamsim.results.reporting import report
from streamsim.results.result import Result
from streamsim.sources.collection import Collection, is_collection
from streamsim.sources.source import Source, open_source
from streamsim.system.interrupts import kept_interrupts
from streamsim.system.threads import core_count, use_threads

Labels = str | os.PathLike[str] | Picks | Sequence[str | os.PathLike[str] | Picks]

_LABELLED_PILOT, _LABELLED_SIZE = 500, 2_000


def fit(
    source: Any,
    y: Any = None,
    *,
    labels: Labels | Measure | None = None,
    client: Any = None,
    progress: Progress = silent,
    **options: Any,
) -> Result:
    """Fit a model to a path, a list of paths, an array, a data frame or a Dask collection.

    `y` is a column's name or number, or an array. The options are those of the command line, such
    as `x`, `model`, `size`, `exact` and `seed`; `--lambda` is `lambda_`.
    """
    return run_fit(source, options | {"y": y}, Setting(progress, client=client), labels)


def sample(
    source: Any,
    y: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    client: Any = None,
    progress: Progress = silent,
    **options: Any,
) -> Drawn:
    """The rows and weights that `fit` would use, also written to `out` if that is given."""
    if out is not None:
        check_output(out, Kind.SAMPLE, _paths(source), force)
    drawn = run_sample(source, options | {"y": y}, Setting(progress, client=client))
    if out is not None:
        drawn.save(out, force=force)
    return drawn


def select(
    source: Any,
    *,
    size: int,
    labels: Labels | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Picks:
    """`size` rows to label: uniform ones, or, given earlier `labels`, the most informative."""
    if out is not None:
        check_output(out, Kind.SHEET, _paths(source) + _paths(labels), force)
    picks = run_select(source, options | {"size": size}, Setting(progress), labels)
    if out is not None:
        picks.save(out, force=force)
    return picks


@kept_interrupts()
def run_fit(
    data: Any, options: dict[str, Any], setting: Setting, labels: Labels | Measure | None = None
) -> Result:
    data = _single(data)
    if labels is None and is_sample_file(data):
        drawn = load_sample(data)
        if _asks_nothing_new(drawn, options):
            return _refit(drawn, str(data))
        roles = drawn.roles() | ({"linear": None} if options.get("x") else {})
        options = roles | {"model": drawn.method.model} | _given(options)
    response = "absent" if labels else "required"
    with _job(data, options, setting, response) as (job, model, selection):
        schema, inputs = job.source.schema, job.source.paths
        if labels:
            lists = _measured(job, model, labels) if callable(labels) else _listed(labels)
            found, known = fit_labels(job, model, lists)
            schema = replace(schema, response="y", response_levels=known.levels)
            inputs += tuple(Path(item) for item in lists if not isinstance(item, Picks))
        else:
            found = _fit_table(job, model)
        facts: dict[str, Any] = {
            "source": job.source.name,
            "seconds": job.seconds,
            "left_out": job.source.left_out,
        }
        if job.plan.size < job.plan.wanted_size and not found.facts.get("exact"):
            facts["wanted_sample_rows"] = job.plan.wanted_size
        return report(found, schema, selection, job.method, inputs=inputs, **facts)


@kept_interrupts()
def run_sample(data: Any, options: dict[str, Any], setting: Setting) -> Drawn:
    with _job(_single(data), options, setting, "required") as (job, model, selection):
        if job.method.exact or job.method.response_free:
            raise StreamsimError("sample takes neither exact nor response-free; see fit and select")
        found = fit_by_rounds(job, model)
        kept = job.source.kept(found.evidence.sample.rows.row)
        return Drawn(
            found.evidence,
            job.source.schema,
            selection,
            job.method,
            kept,
            found.facts,
            job.source.paths,
        )


@kept_interrupts()
def run_select(
    data: Any, options: dict[str, Any], setting: Setting, labels: Labels | None
) -> Picks:
    if options.get("size") is None:
        raise StreamsimError("select needs a size: the number of labels to buy")
    with _job(_single(data), options, setting, "absent") as (job, model, _):
        return pick_rows(job, model, _listed(labels) if labels else [], job.plan.size)


@contextlib.contextmanager
def _job(
    data: Any, options: dict[str, Any], setting: Setting, response: Any
) -> Iterator[tuple[Job, Model, Selection]]:
    arrays, options = split_arrays(options)
    if response == "absent":
        options["criterion"] = "response-free"
    selection, method, resources = split_options(options)
    with use_threads(resources.threads or core_count()):
        if is_collection(data) and response == "required":
            source: Source = Collection(data, selection, arrays, setting.client)
        else:
            source = open_source(
                data, selection, arrays=arrays, response=response, progress=setting.progress
            )
    with source, start_job(source, method, resources, setting) as job:
        model = make_model(job.method, source.schema)
        if response == "required":
            model.check_sizes()
        yield job, model, selection


def _fit_table(job: Job, model: Model) -> Estimate:
    if job.method.response_free:
        return fit_response_free(job, model)
    return fit_exactly(job, model) if job.method.exact else fit_by_rounds(job, model)


def _measured(job: Job, model: Model, measure: Measure) -> list[Picks]:
    pilot = pick_rows(job, model, [], job.method.pilot or _LABELLED_PILOT).labelled(measure)
    picks = pick_rows(job, model, [pilot], job.method.size or _LABELLED_SIZE).labelled(measure)
    return [pilot, picks]


def _refit(drawn: Drawn, name: str) -> Result:
    start = time.perf_counter()
    with naming(name), use_threads(core_count()):
        found = replace(
            estimate(make_model(drawn.method, drawn.schema), drawn.evidence), facts=drawn.facts
        )
        facts = {
            "source": name,
            "seconds": {"fit": time.perf_counter() - start},
            "inputs": drawn.inputs,
        }
        return report(found, drawn.schema, drawn.selection, drawn.method, **facts)


def _asks_nothing_new(drawn: Drawn, options: dict[str, Any]) -> bool:
    """Whether the options agree with those that the sample was drawn for."""
    given = {name: value for name, value in _given(options).items() if name != "seed"}
    selection, method, _ = split_options(given)
    recorded, asked = vars(drawn.selection) | vars(drawn.method), vars(selection) | vars(method)
    roles = drawn.roles()
    return all(
        asked[name] in (recorded[name], roles.get(name)) for name in given.keys() & asked.keys()
    )


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _single(data: Any) -> Any:
    return (
        data[0]
        if isinstance(data, list) and len(data) == 1 and isinstance(data[0], str | os.PathLike)
        else data
    )


def _paths(given: Any) -> list[str | os.PathLike[str]]:
    items = given if isinstance(given, list | tuple) else [given]
    return [item for item in items if isinstance(item, str | os.PathLike)]


def _listed(labels: Any) -> list[Any]:
    return [labels] if isinstance(labels, str | os.PathLike | Picks) else list(labels)
