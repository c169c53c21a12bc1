"""What `streamsim inspect` shows."""

import shlex
import subprocess
import sys

import numpy as np

from streamsim.interface.options import Selection
from streamsim.sources.overview import describe, render


def test_a_file_that_leaves_no_doubt(xy, write):
    xy[0][:7, 1] = np.nan
    attrs = {"/": {"task": "poisson"}, "X": {"columns": ["a", "b\x1b[2J", "c", "d", "e"]}}
    path = write({"X": xy[0], "y": xy[1]}, "a b.h5", attrs, (600, 5), compression="gzip")
    overview = describe(path, Selection(), count_missing=True)
    assert shlex.split(overview.command) == ["streamsim", "fit", str(path), "--model", "poisson"]
    assert [column.missing for column in overview.tables[0].columns] == [0, 7, 0, 0, 0, 0]
    shown = render(overview)
    assert "3,000 × 5" in shown and "chunks of 600 × 5, gzip" in shown and "\x1b" not in shown


def test_the_command_settles_what_the_file_leaves_open(xy, write):
    path = write({"small": xy[0][:9], "large": xy[0]})
    assert describe(path, Selection()).command.endswith("-y x4 --table /large")


def test_no_command_is_offered_that_would_fail(xy, write):
    overview = describe(write({"X": xy[0], "y": xy[1][1:]}), Selection())
    assert overview.command is None and "lengths differ" in render(overview)


def test_nothing_heavy_is_imported(xy, write):
    path = write({"X": xy[0], "y": xy[1]}, chunks=(600, 5), compression="gzip", shuffle=True)
    script = """
import sys
from streamsim.interface.options import Selection
from streamsim.sources.overview import describe
describe(sys.argv[1], Selection(), True)
assert not {"numba", "scipy", "pandas", "pyarrow", "hdf5plugin"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, path], check=True)
