import collections
import json
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import jaxstat as js
from tests.support import model_of, normal, poisson

FORMATS = Path(__file__).parent / "formats"
NAME = "<b>$σ$ x"


def observe(p, data):
    return {"y": js.Normal(p[NAME] + p["w"][0] * data["x"] + p["w"][1] + p["k"], 1)}


def build():
    """The model of the files in `formats`. Never change it."""
    parameters = {NAME: js.Uniform(0, 9), "w": js.Measured([1, 0], [2, 0.5]), "k": 1}
    return js.Model.from_distributions(observe, parameters, {"x": [0, 1, 2], "y": [4.1, 5.2, 5.7]})


def every_result(model):
    toys = model.simulate({NAME: 3, "w": [1, 0]}, 12, seed=0)
    toys["y"][5, 0] = np.nan
    with pytest.warns(js.JaxstatWarning):
        batch = js.fit_many(model, toys)
    fit, posterior = js.fit(model), js.hmc(model, target_ess=100, chains=4, seed=0)
    fit.interval(NAME)
    evidences = {"free": js.nested(model, seed=0), 2: js.nested(model.fix(**{NAME: 3}), seed=0)}
    return {
        "fit": fit,
        "map": js.fit_map(model),
        "batch": batch,
        "posterior": posterior,
        "profile": js.profile(fit, NAME, 5),
        "surface": js.profile(fit, (NAME, "w[0]"), 3),
        "comparison": js.compare(model, NAME, posterior, grid=5),
        "nested": evidences["free"],
        "models": (models := js.compare_models(evidences)),
        "average": models.posterior,
    }


@pytest.fixture(scope="module")
def model():
    return build()


@pytest.fixture(scope="module")
def results(model):
    return js.Results(model, every_result(model))


def public(result):
    names = [name for name in dir(result) if not name.startswith("_") and name != "model"]
    values = {name: getattr(result, name, None) for name in names}
    return {
        name: repr(value)
        if isinstance(value, js.Interval | js.Fit | js.Posterior) or name == "results"
        else value
        for name, value in values.items()
        if not callable(value)
    }


@pytest.mark.parametrize(
    "kind",
    [
        "fit",
        "map",
        "batch",
        "posterior",
        "profile",
        "surface",
        "comparison",
        "nested",
        "models",
        "average",
    ],
)
def test_every_result_comes_back_whole(results, kind, tmp_path):
    model = build() if results[kind].model else None
    results[kind].save(tmp_path / "result")
    js.load(tmp_path / "result").save(tmp_path / "again")
    for loaded in (js.load(tmp_path / "result"), js.load(tmp_path / "again", model)):
        assert type(loaded) is type(results[kind])
        assert_equal(public(loaded), public(results[kind]))
        assert (repr(loaded), loaded._repr_html_()) == (
            repr(results[kind]),
            results[kind]._repr_html_(),
        )
    assert sorted(os.listdir(tmp_path)) == ["again", "result"]
    assert "<b>$" not in loaded._repr_html_()


def test_methods_that_need_the_model(results, model, tmp_path):
    results.save(path := tmp_path / "all.npz")
    calls = {
        "fit": lambda fit: tuple(fit.interval(NAME, level=0.9)),
        "batch": lambda batch: (batch.interval(NAME).high, tuple(batch[3].interval("w[0]"))),
        "posterior": lambda posterior: posterior.predict()["y"],
        "profile": lambda profile: tuple(profile.interval(level=0.9, kind="upper")),
        "surface": lambda profile: np.ptp(profile.contour(level=0.5)[0], axis=0).round(2),
    }
    bare, attached = js.load(path), js.load(path, model)
    for kind, call in calls.items():
        with pytest.raises(ValueError, match=r"js.load\(path, model\)"):
            call(bare[kind])
        assert_allclose(np.hstack(call(attached[kind])), np.hstack(call(results[kind])), rtol=1e-4)
    assert bare["fit"].interval(NAME) == results["fit"].interval(NAME)
    assert bare["posterior"].mean(lambda p: p["w"].sum()) == results["posterior"].mean(
        lambda p: p["w"].sum()
    )
    assert bare["batch"][5].problem == results["batch"][5].problem
    assert_equal(dict(bare["batch"][2].errors), dict(results["batch"][2].errors))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m: m.with_data({"y": [4.1, 5.2, 5.7001]}), "data differ"),
        (lambda m: m.fix(k=1.001), "log-likelihood, a fixed value"),
        (lambda m: m.fix(**{"w[0]": 1}), "fixes other"),
        (lambda m: m.with_parameters(**{NAME: js.Uniform(0, 10)}), "other bounds"),
        (lambda m: m.with_parameters(**{NAME: js.TruncatedNormal(3, 9, 0, 9)}), "prior differs"),
        (lambda m: model_of(normal, x=js.Free(0)), "its parameters are not"),
    ],
)
def test_another_model_is_refused(results, model, tmp_path, change, reason):
    results["posterior"].save(tmp_path / "p")
    with pytest.raises(ValueError, match=reason):
        js.load(tmp_path / "p", change(model))


def test_cut_off_damaged_foreign_and_newer_files(results, tmp_path):
    results["posterior"].save(path := tmp_path / "p.npz")
    whole, arrays = path.read_bytes(), dict(np.load(path))
    middle = whole.index(results["posterior"]._draws.tobytes()[:16]) + 3
    for broken in (whole[:-9], whole[:100], whole[:middle] + b"?!" + whole[middle + 2 :]):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match="cut off or damaged"):
            js.load(path)
    for foreign in (b"", b"x,y\n1,2\n"):
        path.write_bytes(foreign)
        with pytest.raises(ValueError, match="not a jaxstat result"):
            js.load(path)
    np.savez(path, x=np.array([object()]))
    with pytest.raises(ValueError, match="not a jaxstat result"):
        js.load(path)
    header = json.loads(arrays["jaxstat"].item()) | {"format_version": 2}
    np.savez(path, **arrays | {"jaxstat": json.dumps(header).encode()})
    with pytest.raises(ValueError, match=r"newer jaxstat.*version 2"):
        js.load(path)


def test_a_failed_save_leaves_the_old_file(results, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    results["fit"].save(path := tmp_path / "f")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        results["posterior"].save(path)
    assert isinstance(js.load(path), js.Fit) and os.listdir(tmp_path) == ["f"]


def test_datasets_of_any_layout(tmp_path):
    Counts = collections.namedtuple("Counts", "on off")
    model = js.Model(
        lambda p, d: poisson(d[1].on, p["s"]) + poisson(d[1].off, 2 * p["s"]),
        {"s": js.Free(1, low=0)},
        {1: Counts(np.ones(2), np.ones(2))},
    )
    masked = np.ma.array([[3.0, 4], [5, 6]], mask=[[0, 1], [0, 0]])
    batch = js.fit_many(model, {1: Counts(masked, np.full((2, 2), 7.0))})
    batch.save(tmp_path / "b")
    assert_allclose(js.load(tmp_path / "b", model).interval("s").high, batch.interval("s").high)


def test_format_version_1(model):
    stored = js.load(FORMATS / "version_1.npz", model)
    fresh = js.fit(model)
    assert stored["fit"].values[NAME] == pytest.approx(fresh.values[NAME])
    assert tuple(stored["fit"].interval("w[0]")) == pytest.approx(tuple(fresh.interval("w[0]")))
    assert stored["batch"].valid.tolist() == [True] * 5 + [False] + [True] * 6
    assert stored["comparison"].posterior is stored["posterior"]
    assert stored["profile"].interval() == stored["fit"].interval(NAME)
    for result in stored.values():
        assert public(result) and repr(result)
