import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import streamsim
from streamsim.compiled import cache
from streamsim.sampling import kernels

USE_A_KERNEL = """
import sys
from streamsim.sampling.randomness import kernels, rows_below, stream_key
sys.prefix = sys.argv[1]
print(len(rows_below(stream_key(1), range(50), 1.0)), "numba" in sys.modules)
print(kernels.fill_rows_below.cached_in)
"""


@pytest.fixture
def install(tmp_path):
    """Runs a copy of the package; gives the kernel's answer, if it compiled, and its folder."""
    source = Path(streamsim.__file__).parent
    shutil.copytree(source, tmp_path / "streamsim", ignore=shutil.ignore_patterns("__pycache__"))

    def run(home=os.devnull, **more):
        command = [sys.executable, "-c", USE_A_KERNEL, str(tmp_path / "prefix")]
        env = {"HOME": str(home), **more}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        return done.stdout.split()

    return run


def test_a_cache_is_used_until_it_is_damaged_or_stale(install, tmp_path):
    folder = tmp_path / "prefix/var/cache/streamsim"
    compiled, loaded = ["50", "True", str(folder)], ["50", "False", str(folder)]
    assert (install(), install()) == (compiled, loaded)
    (stored,) = tmp_path.rglob("*.bin")  # none in the package, where it would outlive an uninstall
    stored.write_bytes(stored.read_bytes()[:-100])
    assert (install(), install()) == (compiled, loaded)
    source = tmp_path / "streamsim/sampling/kernels.py"
    source.write_text(source.read_text().replace("< threshold", "> threshold"))
    assert install()[:2] == ["0", "True"]


def test_kernels_run_where_no_cache_can_be_written(install, tmp_path):
    """A file where each cache folder would go blocks even a superuser."""
    (tmp_path / "prefix").touch()
    assert install() == ["50", "True", "None"]
    assert install(home=tmp_path) == ["50", "True", str(tmp_path / ".cache/streamsim")]


def test_what_changes_the_code_changes_the_entry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    def is_new():
        marker = os.urandom(8)
        return cache.fetch(kernels.fill_rows_below.routine, "cpu", lambda: marker)[0] == marker

    assert (is_new(), is_new()) == (True, False)
    for name in ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "CPU_NAME", "FUTURE"):
        monkeypatch.setenv(f"NUMBA_{name}", "1")
        assert is_new()
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert not is_new()
    Path(".numba_config.yaml").write_text("opt: 0")
    assert is_new()
    assert version("numba").encode() in cache._numba_release()
    monkeypatch.setattr(cache, "_numba_release", lambda: b"another")
    assert is_new()


def test_a_cached_fit_imports_neither_numba_nor_scipy(simulate, write_xy):
    path = write_xy(*simulate("d4", 100_000)[:2])
    streamsim.fit(path, seed=1)
    code = f"import streamsim, sys; streamsim.fit({str(path)!r}, seed=1).summary();"
    code += "print(*{'numba', 'scipy'} & set(sys.modules), 'done')"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "done\n"


@pytest.mark.parametrize(
    "out", [np.zeros(4), np.zeros((2, 2), np.int64), np.zeros(8, np.int64)[::2], [0, 0]]
)
def test_an_array_of_the_wrong_kind_never_reaches_the_machine_code(out):
    with pytest.raises(TypeError, match="fill_rows_below"):
        kernels.fill_rows_below(np.uint64(1), 0, 1.0, out)


def test_plain_python_gives_the_machine_codes_answer(simulate, write_xy):
    path = write_xy(*simulate("logistic", 3000, columns=3)[:2])
    options = {"model": "logistic", "pilot": 300, "size": 400, "seed": 1}
    code = f"import streamsim; fit = streamsim.fit({str(path)!r}, **{options});"
    code += "print(*fit.coef, *fit.se)"
    plain = subprocess.check_output([sys.executable, "-c", code], env={"NUMBA_DISABLE_JIT": "1"})
    fit = streamsim.fit(path, **options)
    assert list(map(float, plain.split())) == pytest.approx([*fit.coef, *fit.se], rel=1e-5)
