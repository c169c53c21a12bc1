"""Specialised kernels and the primitives, by each of the three routes to running code."""

import importlib
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamsim.compiled import fallback, linker, primitives, warmup
from streamsim.compiled.kernel import Kernel, kernel
from streamsim.compiled.primitives import copy, get, pairs, put, read_at, spread
from streamsim.compiled.routine import step
from streamsim.compiled.signature import Bytes, Matrix, StridedMatrix, Vector

FAMILY = """
import numpy as np
from constants import FLOOR
from streamsim.compiled.routine import step
from streamsim.compiled.primitives import exp

@step
def mean_of(x):
    return np.maximum(exp(x), FLOOR)

@step
def score(y, x):
    return y / mean_of(x) - 1
"""
X = np.array([-200.0, -1.0, 0.0, 0.5, 30.0, 200.0])
Y = np.arange(6.0)


@step
def score_of(y, x):
    return y - x


@step
def doubled(y, x):
    return 2 * score_of(y, x)


@kernel
def scores(y: Vector, x: Vector, out: Vector) -> None:
    for i in range(len(x)):
        out[i] = doubled(y[i], x[i]) + score_of(y[i], x[i])


@kernel
def use_primitives(x: StridedMatrix, out: Matrix, file: int, read: Bytes, copied: Bytes) -> int:
    left, right = pairs(x, 1, 1)
    put(out, 0, 0, left * right + spread(x[0, 1]) - get(out, 1, 0))
    count = read_at(file, read, 2)
    copy(read, copied, 2)
    return count


def fresh(original):
    return Kernel(original.routine)


def run(specialised):
    out = np.empty(len(X))
    specialised(Y, X, out)
    return out


def fail(*arguments):
    raise AttributeError("Numba has changed")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))


@pytest.fixture(params=["machine code", "python", "import fails", "compile fails", "link fails"])
def route(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    elif request.param == "import fails":
        monkeypatch.setitem(sys.modules, "streamsim.compiled.compiler", None)
    elif request.param == "compile fails":
        monkeypatch.setattr("streamsim.compiled.compiler._entry", fail)
    elif request.param == "link fails":
        monkeypatch.setattr(linker, "link", fail)
    fallback.warn_once.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    assert sum("slower" in str(w.message) for w in caught) == request.param.endswith("fails")


@pytest.fixture
def family(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(floor=0.5, source=FAMILY):
        (tmp_path / "constants.py").write_text(f"FLOOR = {floor}")
        (tmp_path / "some_family.py").write_text(source)
        importlib.invalidate_caches()
        for name in ("constants", "some_family"):
            sys.modules.pop(name, None)
        return importlib.import_module("some_family")

    return load


def expected(floor):
    return 3 * (Y / np.maximum(np.exp(np.clip(X, -100, 100)), floor) - 1)


def test_a_name_stands_for_the_given_step_also_in_other_steps(route, family):
    general = fresh(scores)
    assert_allclose(run(general.specialised(score_of=family().score)), expected(0.5), rtol=1e-12)
    assert_allclose(run(general), 3 * (Y - X))


def test_the_primitives(route, tmp_path):
    x, out = np.arange(36.0).reshape(9, 4), np.ones((2, 8))
    x.flags.writeable = False
    read, copied = np.zeros(5, np.uint8), np.zeros(3, np.uint8)
    (tmp_path / "data").write_bytes(b"abcde")
    with (tmp_path / "data").open() as file:
        assert fresh(use_primitives)(x, out, file.fileno(), read, copied) == 3
    assert (bytes(read), bytes(copied)) == (b"cde\0\0", b"cd\0")
    assert out[0].tolist() == (x[1:, 1] * x[1:, 2]).tolist()


def test_exp_takes_arrays_outside_a_kernel():
    assert primitives.exp(X).tolist() == np.exp([-100, -1, 0, 0.5, 30, 100]).tolist()


def test_an_entry_is_named_after_its_steps_and_sealed_with_their_source(family, tmp_path):
    def answer(*changes):
        return run(scores.specialised(score_of=family(*changes).score))

    assert_allclose(answer(), expected(0.5))
    assert_allclose(answer(2.0), expected(2.0))
    assert_allclose(answer(2.0, FAMILY.replace("- 1", "- 2")), expected(2.0) - 3)
    (entry,) = tmp_path.rglob("*.bin")
    assert ".scores-some_family-" in entry.name


def test_threads_get_the_same_specialisation(family):
    score = family().score
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: scores.specialised(score_of=score), range(20)))) == 1


@pytest.mark.parametrize("steps", [{"scor_of": doubled}, {"score_of": run}])
def test_a_slip_in_specialising_is_refused(steps):
    with pytest.raises(TypeError):
        scores.specialised(**steps)


def test_warmup_takes_the_variants_in_place_of_their_kernel(family, monkeypatch):
    module = importlib.import_module("streamsim.numerics.kernels")
    before, variant = warmup.every_kernel(), scores.specialised(score_of=family().score)
    monkeypatch.setattr(module, "scores", scores, raising=False)
    monkeypatch.setattr(module, "variants", lambda: [variant], raising=False)
    assert warmup.every_kernel() - before == {variant}
