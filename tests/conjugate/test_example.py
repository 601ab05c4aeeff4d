"""The worked examples of Bayesian inference give the known numbers."""

import pytest

from examples import bayesian_inference as example

EXPECTED = {
    "three_coins": [
        "a head has chance 0.6200",
        "One head: evidence 0.620, posterior [0.3226 0.3871 0.2903], next head 0.6548",
        "Two: evidence 0.406, posterior [0.2463 0.3547 0.399 ], next head 0.6951",
    ],
    "any_coin": ["tail: evidence 0.1000, Beta(a=4, b=2)", "three: evidence 0.3000, Beta(a=4, b=2)"],
    "choice_of_prior": [
        "g = 12.00000 ± 2.00000, ln Z = -3.40120",
        "g = 9.80549 ± 0.09988, ln Z = -2.21683",
        "Bayes factor 3.269; at even odds, probability 0.766",
        "1000000 measured, with mean 9.85: g = 9.850 or 9.850, Bayes factor 106",
    ],
    "conjugate_pairs": [
        f"Gamma(shape=9, rate={13 / 3:g})",
        "Evidence 0.027031",
        f"becomes Normal(mean=4, sd={3.2**0.5:g})",
        "becomes Beta(a=9, b=5)",
        "becomes Gamma(shape=5, rate=5), and predicts Lomax(shape=5, scale=5)",
    ],
    "credible_intervals": [
        "upper: [0.000, 6.681]",
        "central: [1.366, 7.754]",
        "hpd: [0.937, 6.946]",
    ],
    "physical_bound": [
        "-2: mean < 0.837",
        "-1: mean < 1.148",
        "0: mean < 1.645",
        "1: mean < 2.378",
    ],
    "map_from_a_bound": ["g = 12.0000"],
    "stopping_rules": [
        f"Six tosses: p = {7 / 64:.6f}, P(θ > 0.5) = 0.88672",
        f"Until a tail: p = {1 / 32:.6f}, P(θ > 0.5) = 0.88672",
        "Beta(a=8, b=4): P(θ > 0.5) = 0.88672",
    ],
    "ridership": [f"{5000 * (2 + 12) / (2 + 8 + 40):.0f} ± 316 riders"],
}


@pytest.mark.parametrize("topic", example.TOPICS)
def test_the_example(topic, capsys, monkeypatch):
    monkeypatch.setattr(example, "TOPICS", [topic])
    example.main()
    output = capsys.readouterr().out
    for line in EXPECTED[topic.__name__]:
        assert line in output
