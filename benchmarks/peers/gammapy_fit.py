"""Gammapy's joint Crab fit and profile intervals, on datasets built from the same file."""

from collections.abc import Callable, Mapping

import astropy.units as u
import numpy as np
from gammapy.datasets import Datasets, SpectrumDatasetOnOff
from gammapy.irf import EDispKernel, EDispKernelMap
from gammapy.maps import MapAxis, RegionGeom, RegionNDMap
from gammapy.modeling import Fit
from gammapy.modeling.models import LogParabolaSpectralModel, SkyModel

from benchmarks.paths import data_file
from benchmarks.tasks.fit import Found
from benchmarks.worker import Record


def _dataset(file: Mapping[str, np.ndarray], name: str) -> SpectrumDatasetOnOff:
    def read(key: str) -> np.ndarray:
        return file[f"{name}__{key}"]

    true = MapAxis.from_energy_edges(read("e_true_edges") * u.TeV, name="energy_true")
    reco = MapAxis.from_energy_edges(read("e_reco_edges") * u.TeV)
    geom, true_geom = (RegionGeom.create(None, axes=[axis]) for axis in (reco, true))

    def on(geom: RegionGeom, values: np.ndarray, unit: str = "") -> RegionNDMap:
        return RegionNDMap.from_geom(geom, data=values.reshape(-1, 1, 1), unit=unit)

    kernel = EDispKernel(axes=[true, reco], data=read("edisp"))
    return SpectrumDatasetOnOff(
        name=name,
        counts=on(geom, read("n_on").astype(float)),
        counts_off=on(geom, read("n_off").astype(float)),
        acceptance=on(geom, read("alpha")),
        acceptance_off=on(geom, np.ones(reco.nbin)),
        exposure=on(true_geom, read("exposure"), "cm2 s"),
        edisp=EDispKernelMap.from_edisp_kernel(kernel, geom=geom),
        mask_safe=on(geom, read("mask")),
    )


def settings(name: str, data: Record, answer: Record) -> dict[str, Callable[[], Found]]:
    with np.load(data_file("crab_spectra.npz")) as file:
        datasets = Datasets([_dataset(file, str(name)) for name in file["names"]])

    def fit() -> Found:
        start = answer["start"] | {"amplitude": f"{answer['start']['amplitude']} cm-2 s-1 TeV-1"}
        spectrum = LogParabolaSpectralModel(reference=1 * u.TeV, **start)
        datasets.models = [SkyModel(spectrum, name="crab")]
        fitter = Fit()
        result = fitter.run(datasets)
        intervals, evaluations = {}, result.nfev
        for name in answer["intervals"]:
            parameter = spectrum.parameters[name]
            ends = fitter.confidence(datasets, parameter)
            intervals[name] = (parameter.value - ends["errn"], parameter.value + ends["errp"])
            evaluations += ends["nfev"]
        return Found(result.total_stat / 2, intervals, evaluations, result.success)

    return {"Minuit": fit}
