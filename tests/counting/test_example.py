"""The worked examples of counts and confidence intervals give the known numbers."""

import re

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

from examples import counting as example
from jaxstat import counting

SLOW = [example.one_count, example.bins_and_events, example.errors_on_each_event]
EXPECTED = {
    "one_count": [f"known: s = 2.000 ± {5**0.5:.3f}", f"uncertain: s = 2.000 ± {5.25**0.5:.3f}"],
    "bins_and_events": [", binned: ", ", unbinned: "],
    "errors_on_each_event": ["in the line: "],
    "poisson_model": [
        f"4 counts: pmf and cdf {stats.poisson.pmf(4, 2.5):.4f}, {stats.poisson.cdf(4, 2.5):.4f}",
        f"pmf and cdf 0.0075, {stats.poisson.cdf(1032, 1000):.4f}; normal 0.0076, 0.848",
        "rate 1.750",
    ],
    "neyman_belts": [
        "upper, n = 0 to 3: empty, 0.890, 2.322, 3.681",
        "central, n = 0 to 3: empty, 1.744, 3.296, 4.754",
    ],
    "flip_flopping": ["From 1.355 to 4.282, coverage is 0.8500 to 0.8500"],
    "feldman_cousins_ordering": [
        "0 to 6 are accepted, with probability 0.9347",
        "upper: 1 to inf",
        "central: 1 to 7",
    ],
    "feldman_cousins_intervals": [
        "n = 0: [0.000, 1.078]",
        "n = 6: [0.152, 8.469]",
        "n = 10: [2.633, 13.500]",
        "0.402, 0.814, 1.645, 2.645",
    ],
    "more_background_lower_limit": [
        "2.436, 1.078, 0.935",
        "raw: 2.436, 0.953, 0.748",
        "CLs: 2.303, 2.303, 2.303",
        "flat prior: 2.303, 2.303, 2.303",
    ],
    "size_and_power": [
        "needs 10 counts",
        f"Type I error {stats.poisson.sf(9, 3):.5f}, nominal 0.00135",
        f"s = 10: {stats.poisson.cdf(9, 13):.4f}",
        f"p = {stats.poisson.sf(11, 3):.2e}",
    ],
    "sensitivity": [
        "5σ: 12.67, 19.67, 54.67",
        "Asimov: 12.22, 19.58, 54.01",
        "power: 18.29, 27.20, 71.15",
        "limit: 19.79, 26.15, 59.47",
        "far below the sensitivity",
    ],
}


@pytest.mark.parametrize(
    "topic", [pytest.param(t, marks=[pytest.mark.slow] * (t in SLOW)) for t in example.TOPICS]
)
def test_the_example(topic, capsys, monkeypatch, tmp_path):
    matplotlib.use("agg")
    plt.close("all")
    monkeypatch.setattr(example, "TOPICS", [topic])
    example.main(tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == len(plt.get_fignums())
    plt.close("all")
    output = capsys.readouterr().out
    for line in EXPECTED[topic.__name__]:
        assert line in output
    for truth, value, error in re.findall(r"(\d+) in the .*: (\S+) ± (\S+)", output):
        assert abs(float(value) - float(truth)) < 2 * float(error) < float(truth)


def test_the_ordering_table():
    table = counting.ranking(0.5, 3)
    ratios = [0.607, 0.708, 0.826, 0.963, 0.966, 0.753, 0.480, 0.259]
    np.testing.assert_array_equal(table.ratio[:8].round(3), ratios)
    assert table.rank[:7].tolist() == [6, 5, 3, 2, 1, 4, 7]
