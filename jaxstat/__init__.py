"""Fits and posteriors from one JAX likelihood. The public names are listed in `__init__.pyi`."""

import os

import jax
import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# A scoped switch is unsafe: an array that a jitted function has captured keeps its precision.
if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)
