"""`fit`, `sample` and `select`: from a source and options to a result."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from streamsim.design.roles import ResponseUse
from streamsim.files.kinds import Kind
from streamsim.files.outputs import check_output
from streamsim.fitting.conclusion import Conclusion
from streamsim.fitting.labelling import Measure, Picks, fit_labels, pick_rows, set_kept_aside
from streamsim.fitting.rounds import draw_at, fit_by_rounds
from streamsim.fitting.sufficiency import check_sizes
from streamsim.interface.errors import DataError, StreamsimError
from streamsim.interface.notices import warn_of
from streamsim.interface.options import Method, Selection, split_arrays, split_options
from streamsim.interface.progress import Progress, silent
from streamsim.models.catalogue import make_model
from streamsim.models.families.family import Unforeseen
from streamsim.models.model import Model
from streamsim.passes.job import Job, Setting, start_job
from streamsim.results.drawn import Drawn, is_sample_file
from streamsim.results.reporting import report
from streamsim.results.result import Result
from streamsim.sources.collection import Collection, is_collection
from streamsim.sources.placement import place
from streamsim.sources.source import Source, source_of
from streamsim.system.interrupts import kept_interrupts
from streamsim.system.limits import core_count
from streamsim.system.threads import use_threads
from streamsim.tables.inputs import open_tables

Labels = str | os.PathLike[str] | Picks | Sequence[str | os.PathLike[str] | Picks]

_LABELLED_PILOT, _LABELLED_SIZE = 500, 2_000
# The options that have only one value on a route.
_RESPONSE_FREE = {"criterion": "response-free", "draw": "priority", "calibrate": False}
_SELECT = _RESPONSE_FREE | {
    "pilot": None,
    "estimator": Method.estimator,
    "folds": None,
    "errors": Method.errors,
}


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
        from streamsim.api.stored_sample import fit_stored_sample

        return fit_stored_sample(data, options, setting)
    route: dict[str, Any] = {}
    if labels or str(options.get("criterion")).lower() == "response-free":
        sizes = {"pilot": None, "size": None} if labels and not callable(labels) else {}
        route = {"route": "a fit to labels or response-free rows", **_RESPONSE_FREE, **sizes}
    with _job(data, options, setting, labels or None, not route, **route) as (
        job,
        model,
        selection,
    ):
        if labels:
            lists = _measured(job, model, labels) if callable(labels) else _listed(labels)
            return report(fit_labels(job, model, lists), selection)
        return report(_knowing_classes(_fit_table, job, model), selection)


@kept_interrupts()
def run_sample(data: Any, options: dict[str, Any], setting: Setting) -> Drawn:
    with _job(_single(data), options, setting, None, True, "sample", exact=False) as (
        job,
        model,
        selection,
    ):
        if job.method.response_free:
            raise StreamsimError("sample draws no response-free rows; select does")
        evidence = _knowing_classes(_sample_table, job, model).evidence
        rows, source = evidence.sample.rows, job.source
        kept, originals = source.kept(rows.row), source.originals(rows)
        source.check_unchanged()
        return Drawn(evidence, model.schema, selection, job.method, kept, originals)


@kept_interrupts()
def run_select(
    data: Any, options: dict[str, Any], setting: Setting, labels: Labels | None
) -> Picks:
    if options.get("size") is None:
        raise StreamsimError("select needs a size: the number of labels to buy")
    lists = _listed(labels) if labels else []
    with _job(_single(data), options, setting, lists, False, "select", **_SELECT) as (
        job,
        model,
        _,
    ):
        return pick_rows(job, model, lists, job.plan.size)


@contextlib.contextmanager
def _job(
    data: Any,
    options: dict[str, Any],
    setting: Setting,
    labels: Any,
    may_sum: bool = False,
    route: str = "",
    **fixed: Any,
) -> Iterator[tuple[Job, Model, Selection]]:
    """With `labels`, even an empty list, the table's own response is not read."""
    arrays, options = split_arrays(options)
    selection, method, resources = split_options(options, route, **fixed)
    for path in _paths(data) if selection.weights is None else ():
        if is_sample_file(path):
            raise StreamsimError(f"{path}: is a sample. Fit it alone, or give --weights weight")
    lists = [] if labels is None or callable(labels) else _listed(labels)
    with use_threads(resources.threads or core_count()):
        if is_collection(data) and labels is None:
            source: Source = Collection(data, selection, arrays, setting.client, method.has_classes)
        else:
            tables = open_tables(data, selection)
            set_kept_aside(tables, lists)
            use: ResponseUse = "required" if labels is None else "absent"
            placed = place(tables, selection, arrays, use, has_classes=method.has_classes)
            source = source_of(placed, setting.progress)
    labelled = sum(map(_listed_rows, lists))
    with (
        source,
        start_job(source, method, resources, setting, labelled, route == "select", may_sum) as job,
    ):
        model = make_model(job.method, source.schema)
        if labels is None:
            check_sizes(model)
        elif model.schema.trials:
            raise DataError(
                "labels take no --trials. Label each row with its share of successes, and give "
                "the trials as --weights"
            )
        warn_of(source.census.unmatched.values())
        yield job, model, selection


def _knowing_classes(
    route: Callable[[Job, Model], Conclusion], job: Job, model: Model
) -> Conclusion:
    """Again, if the table has a kind of response that the pilot happened to miss."""
    try:
        return route(job, model)
    except Unforeseen as found:
        model = replace(model, classes=found.classes)
    return route(job, model)


def _fit_table(job: Job, model: Model) -> Conclusion:
    """The rarer routes are imported on use, since start-up is most of a small job."""
    if not job.method.parts.is_smooth:
        from streamsim.fitting.quantile import fit_quantile

        if found := fit_quantile(job, model):
            return found
        with job.drawing():
            return _fit_table(job, model)
    if job.plan.is_summed:
        from streamsim.fitting.summed import fit_by_sums

        if found := fit_by_sums(job, model, model.schema.layout):
            return found
        with job.drawing():
            return _fit_table(job, model)
    if job.method.response_free:
        from streamsim.fitting.response_free import fit_response_free

        return fit_response_free(job, model)
    if job.method.exact:
        from streamsim.fitting.exact import fit_exactly

        return fit_exactly(job, model)
    return fit_by_rounds(job, model)


def _sample_table(job: Job, model: Model) -> Conclusion:
    if not job.plan.is_summed:
        return fit_by_rounds(job, model, hands_out_rows=True)
    from streamsim.fitting.summed import fit_by_sums

    found = fit_by_sums(job, model, model.schema.layout)
    with job.drawing(is_checked=False):
        if found and job.tally.used > job.plan.whole:
            return draw_at(job, found)
    with job.drawing():
        return _sample_table(job, model)


def _measured(job: Job, model: Model, measure: Measure) -> list[Picks]:
    pilot = pick_rows(job, model, [], job.method.pilot or _LABELLED_PILOT).labelled(measure)
    picks = pick_rows(job, model, [pilot], job.method.size or _LABELLED_SIZE).labelled(measure)
    return [pilot, picks]


def _single(data: Any) -> Any:
    return (
        data[0]
        if isinstance(data, list) and len(data) == 1 and isinstance(data[0], str | os.PathLike)
        else data
    )


def _paths(given: Any) -> list[str | os.PathLike[str]]:
    items = given if isinstance(given, list | tuple) else [given]
    return [item for item in items if isinstance(item, str | os.PathLike)]


def _listed_rows(item: Any) -> int:
    """At most, and without reading a sheet into memory."""
    if isinstance(item, Picks):
        return len(item)
    if os.path.isfile(item):  # a pipe can be read only once
        with contextlib.suppress(OSError), open(item, "rb") as sheet:
            return sum(1 for _ in sheet)
    return 0


def _listed(labels: Any) -> list[Any]:
    return [labels] if isinstance(labels, str | os.PathLike | Picks) else list(labels)
