"""The `samplers` package under its public name, submodules included."""

import sys

from samplers import *  # noqa: F403
from samplers import __all__ as __all__

for _name, _module in list(sys.modules.items()):
    if _name.startswith("samplers."):
        sys.modules[f"jaxstat.{_name}"] = _module
