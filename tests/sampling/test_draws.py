import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from streamsim.numerics.block import Block
from streamsim.sampling.multinomial import count_certain, plan_draw, split, tile_rows, tile_totals
from streamsim.sampling.randomness import priorities, rows_below, stream_key
from streamsim.sampling.sample import Sample, priority_sample
from streamsim.sampling.top import Top

LEVEL = 1e-4


def numbered(rows):
    return Block(rows, rows[:, None] * 1.0, rows * 1.0)


def splitmix_uniform(key, number):
    mask = 2**64 - 1
    z = (int(key) + number * 0x9E3779B97F4A7C15) & mask
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & mask
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & mask
    return ((z ^ (z >> 31)) >> 11 | 1) / 2**53


def draw(score, size, seed, take_all=False, tiles_at_once=3):
    """Passes two and three, on scores that are given."""
    rows, tile = np.arange(len(score)), tile_rows(len(score))
    top = Top(size // 2)
    top.add(score, {"row": rows})
    masses = tile_totals(score, tile)
    plan = plan_draw((seed,), range(len(score)), masses, top.rows() if take_all else None, size)
    lists = plan.row_lists(tiles_at_once * tile, len(score))
    return Sample.concatenate([plan.take(numbered(wanted), score[wanted]) for wanted in lists])


def test_random_numbers_match_a_plain_twin():
    key, rows = stream_key(3, "test"), np.arange(10**12, 10**12 + 500)
    twin = np.array([splitmix_uniform(key, int(row)) for row in rows])
    assert_allclose(1 / priorities(key, rows), twin, rtol=1e-15)
    assert_array_equal(rows_below(key, range(rows[0], rows[-1] + 1), 0.2), rows[twin < 0.2])


@pytest.mark.parametrize(("trials", "chance"), [(5, 0.3), (10**6, 1e-6), (40, 0.97), (20_000, 0.4)])
def test_binomial_has_the_right_distribution(trials, chance):
    repeats = 4000
    mass = np.tile([chance, 1 - chance], (repeats, 1))
    counts = split(stream_key(1), mass, 2 * np.arange(repeats), np.full(repeats, trials))
    assert (counts.sum(axis=1) == trials).all()
    law = stats.binom(trials, chance)
    uniform = law.cdf(counts[:, 0] - 1) + np.random.default_rng(0).random(repeats) * law.pmf(
        counts[:, 0]
    )
    assert stats.kstest(uniform, "uniform").pvalue > LEVEL


def test_draw_is_multinomial_across_tile_edges_and_zero_scores(monkeypatch):
    monkeypatch.setattr("streamsim.sampling.multinomial._GROUP_TILES", 4)
    score = np.random.default_rng(0).exponential(size=101) + 0.3
    score[[0, 15, 16, 100]] = score[32:48] = 0.0
    size, chance = 400, score / score.sum()
    counts = np.zeros((600, len(score)))
    for seed in range(len(counts)):
        sample = draw(score, size, seed)
        counts[seed, sample.rows.row] = sample.weight * size * chance[sample.rows.row]
    assert_allclose(counts, counts.round(), atol=1e-9)
    assert_allclose(counts.sum(axis=1), size)
    live = score > 0
    assert not counts[:, ~live].any()
    assert (
        stats.chisquare(counts.sum(axis=0)[live], len(counts) * size * chance[live]).pvalue > LEVEL
    )
    # The margins could be right with the wrong spread; each draw's own statistic shows that.
    own = ((counts[:, live] - size * chance[live]) ** 2 / (size * chance[live])).sum(axis=1)
    assert stats.kstest(own, stats.chi2(live.sum() - 1).cdf).pvalue > LEVEL


def test_draw_does_not_depend_on_how_tiles_are_batched():
    score = np.random.default_rng(1).pareto(1.0, 3000)
    one, many = (draw(score, 200, 4, True, at_once) for at_once in (1, 1000))
    assert_array_equal(one.rows.row, many.rows.row)
    assert_array_equal(one.weight, many.weight)


def test_take_all_rows_have_weight_one_and_the_rest_their_inclusion_probability():
    score = np.ones(2000)
    score[[7, 900, 1999]] = 1e9, 5e3, 30
    samples = [draw(score, 100, seed, take_all=True) for seed in range(50)]
    for sample in samples:
        certain = np.isin(sample.rows.row, [7, 900, 1999])
        assert certain.sum() == 3 and sample.draws == 100
        assert_allclose(sample.weight[certain], 1)
        assert_allclose(1 / sample.weight[~certain], 1 - (1 - 1 / 1997) ** 97)
    assert np.mean([sample.weight.sum() for sample in samples]) == pytest.approx(2000, rel=0.01)


def test_take_all_threshold_is_recomputed_as_rows_leave():
    assert count_certain(np.array([1000.0, 20.0, 2.0]), 1122.0, 10) == 2


@pytest.mark.parametrize("seed", range(5))
def test_top_keeps_the_largest_in_any_order_of_adds_and_merges(seed):
    random = np.random.default_rng(seed)
    key, size = random.integers(0, 400, 2000) * 1.0, int(random.integers(1, 300))
    tops = [Top(size) for _ in range(3)]
    for rows in np.split(random.permutation(2000), np.sort(random.integers(0, 2000, 30))):
        tops[random.integers(3)].add(key[rows], {"row": rows, "x": np.outer(rows, [1, 2])})
    merged = tops[0].merge(pickle.loads(pickle.dumps(tops[1]))).merge(tops[2])
    kept = merged.rows()
    assert merged.cutoff == np.sort(key)[-size - 1]
    assert_array_equal(kept["row"], np.flatnonzero(key > merged.cutoff))
    assert_array_equal(kept["x"][:, 1], 2 * kept["row"])


def test_priority_sample_is_unbiased_and_its_noise_is_its_variance():
    random = np.random.default_rng(2)
    rows, score = np.arange(500), random.pareto(2.0, 500) + 0.1
    totals, variances = [], []
    for seed in range(2000):
        top = Top(50)
        top.add(
            priorities(stream_key(seed), rows, score), numbered(rows).arrays() | {"score": score}
        )
        sample = priority_sample(top)
        assert len(set(sample.rows.row)) == 50
        totals.append(sample.weight @ sample.rows.y)
        variances.append(sample.noise @ sample.rows.y**2)
    assert stats.ttest_1samp(totals, rows.sum()).pvalue > LEVEL
    assert np.mean(variances) == pytest.approx(np.var(totals), rel=0.12)
