"""Input, broadcasting, files and plots."""

import inspect

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import jaxstat as js
from jaxstat import counting

GOOD = {"n": 200, "n_on": 200, "n_off": 90, "alpha": 2, "b": 190, "s": 60, "x": 1, "sd": 2, "p": 1}
NUMERIC = [
    function
    for name in counting.__all__
    if inspect.isfunction(function := getattr(counting, name))
    and name not in ("belt", "ranking", "check_limit", "coverage", "coverage_gaussian")
    and function is not counting.to_p_value
]


def good_arguments(function):
    return {name: GOOD[name] for name in inspect.signature(function).parameters if name in GOOD}


def numbers(answer):
    return np.array([*answer] if isinstance(answer, js.Interval | tuple) else answer)


@pytest.mark.parametrize("function", NUMERIC)
def test_any_kind_of_array_broadcasts(function):
    given = good_arguments(function)
    one = numbers(function(**given))
    forms = [
        lambda x: np.full(3, x, np.uint8),
        lambda x: [[x]] * 2,
        lambda x: np.full(3, x, ">f4"),
    ]
    many = {name: form(x) for (name, x), form in zip(given.items(), forms, strict=False)}
    found = numbers(function(**many))
    assert found.shape == one.shape + ((2, 3) if len(given) > 1 else (3,))
    np.testing.assert_allclose(found.T, np.broadcast_to(one, found.T.shape), rtol=1e-12)
    for length in 0, 2:
        columns = {name: pd.Series([x] * length, dtype="Int64") for name, x in given.items()}
        np.testing.assert_allclose(numbers(function(**columns)).T, np.array([one] * 2)[:length])


@pytest.mark.parametrize("function", NUMERIC)
def test_bad_input_is_named(function):
    given = good_arguments(function)
    for name in given:
        whole = name in ("n", "n_on") and function is not counting.li_ma
        for bad in [np.nan, np.inf] + [-1] * (name != "x") + [2.5] * whole:
            with pytest.raises(ValueError, match=rf"{name} is {bad} at index \[1\]. Pass"):
                function(**given | {name: [1, bad]})
        with pytest.raises(TypeError, match=f"{name} is '3'"):
            function(**given | {name: "3"})
    if "level" in inspect.signature(function).parameters:
        for level in 90, 1.2, 0, 1:
            with pytest.raises(ValueError, match=f"level is {level}, but must be a probability"):
                function(**given, level=level)
        other = numbers(function(*given.values(), 0.8))
        assert (other != numbers(function(**given))).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: counting.cls_limit([1, 2], [1, 2, 3]), "do not broadcast"),
        (lambda: counting.cls_limit(np.ma.array([1, 2], mask=[0, 1]), 1), "masked"),
        (lambda: counting.classical(1, 1, kind="hpd"), "kind is 'hpd'"),
        (lambda: counting.belt(1, ordering="fc"), "ordering is 'fc'"),
        (lambda: counting.belt(1, 90), "level is 90"),
        (lambda: counting.belt(1, s=2).plot(), "a list of signals"),
        (lambda: counting.ranking([1, 2], 1), "single numbers"),
        (lambda: counting.ranking(1, 1e9), "use belt"),
        (lambda: counting.detection_potential(1, power=90), "power is 90"),
        (lambda: counting.to_sigma(0.1, sides=3), "sides is 3"),
        (lambda: counting.coverage(0.9, 1, 1), "Pass a function"),
        (lambda: counting.coverage(lambda n, b: None, 1, 1), "gave None"),
    ],
)
def test_other_errors(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(
    "make",
    [
        lambda: counting.belt(3, ordering="upper"),
        lambda: counting.ranking(0.5, 3),
        lambda: counting.check_limit([3, 5], 3),
    ],
)
def test_results_save_print_and_plot(make, tmp_path):
    result = make()
    result.save(tmp_path / "result.npz")
    loaded = js.load(tmp_path / "result.npz")
    np.testing.assert_equal(loaded._fields(), result._fields())
    assert loaded._repr_html_() == result._repr_html_()
    matplotlib.use("agg")
    _, ax = plt.subplots()
    assert loaded.plot(ax=ax) is ax
    plt.close("all")
