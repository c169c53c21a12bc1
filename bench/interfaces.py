"""streamsim against the floor of each job: a plain read, a bare import, one thread."""

import json
import os
import sys
import time
from pathlib import Path

import h5py
import numpy as np

import streamsim

from .pages import publish, table
from .processes import Run, ours, peer, race, run, script
from .tables import simulated, simulated_file

_HEADER = ["what", "streamsim", "against", "its figure", "ratio"]
_READ_ALL = """
import h5py
for dataset in h5py.File({path!r}).values():
    for start in range(0, len(dataset), 32_768):
        dataset[start : start + 32_768]
"""
_CACHED_KERNEL = """
import numba, numpy
@numba.njit(cache=True)
def total(x): return x.sum()
total(numpy.ones(3))
"""


def _row(what: str, own: float, against: str, theirs: float, unit: str = "s") -> list[str]:
    return [what, f"{own:.3g} {unit}", against, f"{theirs:.3g} {unit}", f"{own / theirs:.2f}"]


def _fit(path: Path, model: str, *more: object) -> list[str]:
    return ours("fit", path, "--model", model, "--seed", 1, "--json", *more)


def passes(folder: Path) -> None:
    rows = []
    for design, model in (("d1", "sim"), ("logistic", "logistic"), ("ridge", "ridge")):
        with simulated_file(folder, design, 5 * 10**7) as path:
            commands = {"two": _fit(path, model), "one": _fit(path, model, "--threads", 1)}
            commands["read"] = peer("plain_read", "", path)
            if model == "ridge":
                commands |= {
                    "exact": _fit(path, model, "--exact"),
                    "numpy": peer("numpy_cross_products", model, path),
                }
            runs = race(commands, warm=path, repeats=5)
            read, rounds = runs["read"].seconds(), runs["one"].output["rounds"]
            one, two = (runs[name].seconds("score") / rounds for name in ("one", "two"))
            rows += [
                _row(f"{model}: pass two, one thread", one, "h5py read", read),
                _row(f"{model}: pass two, one thread", one, "two threads", two),
                _row(
                    f"{model}: all passes ({rounds} round{'s' * (rounds > 1)})",
                    runs["two"].seconds("pilot", "score", "draw", "check"),
                    "h5py read",
                    read,
                ),
            ]
            if model == "ridge":
                rows.append(
                    _row(
                        "ridge: both passes of `--exact`",
                        runs["exact"].seconds("exact"),
                        "NumPy cross-products",
                        runs["numpy"].seconds(),
                    )
                )
            if model == "logistic":
                commands = {
                    "default": _fit(path, model),
                    "`--draw priority`": _fit(path, model, "--draw", "priority"),
                }
                cold = race(commands | {"read": peer("plain_read", "", path)}, cold=path)
                rows += [
                    _row(
                        f"logistic: cold cache, whole process, {name}",
                        cold[name].wall,
                        "cold h5py read",
                        cold["read"].wall,
                    )
                    for name in commands
                ]
    publish("passes", table(_HEADER, rows))


def memory(folder: Path) -> None:
    rows = []
    for design, model in (("d1", "sim"), ("logistic", "logistic")):
        for count in (10**7, 10**8):
            with simulated_file(folder, design, count) as path:
                options = [[], ["--draw", "priority"], ["--memory", "150MB"]]
                runs = race({str(more): _fit(path, model, *more) for more in options}, warm=path)
            rows.append(
                [
                    model,
                    f"{count:,}",
                    *(f"{one.megabytes:.0f} MB, {one.wall:.2f} s" for one in runs.values()),
                ]
            )
    publish(
        "memory", table(["model", "rows", "default", "`--draw priority`", "`--memory 150MB`"], rows)
    )


def layouts(folder: Path) -> None:
    x, y, _ = simulated("logistic", 2 * 10**7)
    columns = {f"x{j}": x[:, j] for j in range(x.shape[1])} | {"y": y}
    site = np.array([b"east", b"north", b"south", b"west"])[np.arange(len(y)) * 7919 % 4]
    cases = {
        "contiguous float64": lambda: {"X": x, "y": y},
        "contiguous float32": lambda: {"X": x.astype("f4"), "y": y.astype("f4")},
        "gzip, 17 digits of noise": lambda: {"X": x, "y": y},
        "gzip, 2 decimals": lambda: {"X": x.round(2), "y": y},
        "one dataset a column": lambda: columns,
        "compound": lambda: {
            "t": np.column_stack([x, y]).view([(name, "f8") for name in columns]).ravel()
        },
        "columns and a text category": lambda: columns | {"site": site},
    }
    rows, path = [], folder / "layout.h5"
    for name, datasets in cases.items():
        with h5py.File(path, "w") as file:
            for key, values in datasets().items():
                packed = {
                    "compression": "gzip",
                    "compression_opts": 1,
                    "chunks": (8192, *values.shape[1:]),
                }
                file.create_dataset(key, data=values, **packed if "gzip" in name else {})
        os.sync()
        read = _READ_ALL.format(path=str(path))
        category = ["--categorical", "site"] * ("category" in name)
        runs = race(
            {"fit": _fit(path, "logistic", "-y", "y", *category), "read": script(read)}, warm=path
        )
        fit = runs["fit"]
        rows.append(
            [
                name,
                f"{fit.wall:.2f}",
                f"{fit.seconds('pilot', 'score', 'draw'):.2f}",
                f"{runs['read'].wall:.2f}",
                f"{fit.megabytes:.0f}",
            ]
        )
    path.unlink()
    publish(
        "layouts",
        table(["layout", "wall s", "of it, passes", "h5py read, wall s", "peak MB"], rows),
    )


def start_up(folder: Path) -> None:
    (folder / "kernel.py").write_text(_CACHED_KERNEL)
    run(kernel := [sys.executable, str(folder / "kernel.py")])
    with simulated_file(folder, "d1", 10_000) as path:
        light = {"`--help`": ours("--help"), "`inspect`": ours("inspect", path)}
        fits = {f"`{model}` on 10,000 rows": _fit(path, model) for model in ("sim", "ridge")}
        runs = race(light | fits | {"import": script("import h5py, typer"), "kernel": kernel})
    rows = [
        _row(name, runs[name].wall, "`import h5py, typer`", runs["import"].wall) for name in light
    ]
    rows += [
        _row(name, runs[name].wall, "one cached Numba kernel", runs["kernel"].wall) for name in fits
    ]
    first = run(["/usr/bin/env", f"NUMBA_CACHE_DIR={folder / 'cache'}", *ours("demo")])
    rows.append(
        _row(
            f"first `demo`, compiling ({first.megabytes:.0f} MB)",
            first.wall,
            "a later one",
            run(ours("demo")).wall,
        )
    )
    publish("start-up", table(_HEADER, rows))


def commands(folder: Path) -> None:
    def line(what: str, own: Run, against: str, theirs: float, start: float = 0.0) -> list[str]:
        return _row(f"{what} ({own.megabytes:.0f} MB)", own.wall - start, against, theirs)

    rows, model, out = [], folder / "model.json", folder / "out.h5"
    for design, name in (("d1", "sim"), ("logistic", "logistic")):
        with simulated_file(folder, design, 2 * 10**7) as path:
            jobs = {
                "fit": _fit(path, name, "--out", model),
                "predict": ours("predict", model, path, "--out", out),
                "start": ours("predict", model, path, "--out", folder / "none.h5", "--rows", ":10"),
                "copy": peer("plain_read", "write", path),
                "`sample`": ours(
                    "sample", path, "--model", name, "--seed", 1, "--out", folder / "sample.h5"
                ),
                "`select`, uniform": ours(
                    "select", path, "--size", 2000, "--out", folder / "picks.csv"
                ),
                "Python `fit`": script(
                    f"import streamsim; streamsim.fit({str(path)!r}, model={name!r}, seed=1)"
                ),
            }
            runs = race(jobs, warm=path)
        rows.append(
            line(
                f"{name}: `predict`, beyond start-up",
                runs["predict"],
                "h5py read and write",
                runs["copy"].seconds(),
                runs["start"].wall,
            )
        )
        rows += [
            line(f"{name}: {job}", runs[job], "`streamsim fit`", runs["fit"].wall)
            for job in list(jobs)[4:]
        ]

    import pyarrow as pa
    import pyarrow.csv

    x, y, _ = simulated("d1", 4 * 10**6)
    text = {
        "y": y,
        "site": pa.array(["east", "north", "south", "west"]).take(np.arange(len(y)) % 4),
    }
    pyarrow.csv.write_csv(
        pa.table({f"x{j}": x[:, j].round(5) for j in range(12)} | text), csv := folder / "table.csv"
    )
    arrow = script(f"import pyarrow.csv; sum(map(len, pyarrow.csv.open_csv({str(csv)!r})))")
    runs = race({"import": ours("import", csv, folder / "imported.h5"), "arrow": arrow})
    rows.append(
        line(
            "`import`, 4,000,000 rows",
            runs["import"],
            "pyarrow's streaming read",
            runs["arrow"].wall,
        )
    )
    publish("commands", table(_HEADER, rows))


def stream_rate(design: str, model: str, batches: int) -> None:
    """Runs in a process of its own, and prints the seconds for each row."""
    x, y, _ = simulated(design, 200_000)
    sampler = streamsim.StreamSampler(model, seed=1)
    start = time.perf_counter()
    for batch in range(batches):
        at = batch % 20 * 10_000
        sampler.update(x[at : at + 10_000], y[at : at + 10_000])
    middle = time.perf_counter()
    for row in range(100_000):
        sampler.update(x[row : row + 1], y[row : row + 1])
    print(
        json.dumps(
            {
                "seconds": {
                    "batch": (middle - start) / batches / 10_000,
                    "row": (time.perf_counter() - middle) / 100_000,
                }
            }
        )
    )


_VAROPT = """
import datasketches, json, numpy, time
sketch, weights = datasketches.var_opt_sketch(50_000), numpy.random.rand(10_000)
start = time.perf_counter()
for batch in range(5_000):
    for row, weight in enumerate(weights.tolist(), batch * 10_000):
        sketch.update(row, weight)
print(json.dumps({"seconds": {"all": (time.perf_counter() - start) / 5e7}}))
"""


def stream(folder: Path) -> None:
    rows, varopt = [], run(script(_VAROPT)).seconds()
    for design, model in (("ridge", "ridge"), ("logistic", "logistic"), ("d4", "sim")):
        short, long = (
            run(script(f"import bench.interfaces as b; b.stream_rate({design!r}, {model!r}, {n})"))
            for n in (500, 5_000)
        )
        rate = [f"{1e-6 / long.seconds('batch'):.1f}", f"{varopt / long.seconds('batch'):.1f}"]
        rows.append(
            [
                model,
                *rate,
                f"{1e6 * long.seconds('row'):.1f}",
                f"{short.megabytes:.0f}, {long.megabytes:.0f}",
            ]
        )
    header = [
        "model",
        "million rows a second",
        "× VarOpt",
        "µs for a one-row update",
        "peak MB at 5 and 50 million rows",
    ]
    publish("stream-speed", table(header, rows))


SECTIONS = (passes, memory, layouts, start_up, commands, stream)
