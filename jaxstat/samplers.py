"""The `samplers` package under its public name, submodules included."""

import sys

from samplers import Family, NaNError, NoSupportError, Target, diagnostics, hmc, minimise, runtime

__all__ = [
    "Family",
    "NaNError",
    "NoSupportError",
    "Target",
    "diagnostics",
    "hmc",
    "minimise",
    "runtime",
]

for _name, _module in list(sys.modules.items()):
    if _name.startswith("samplers."):
        sys.modules[f"jaxstat.{_name}"] = _module
