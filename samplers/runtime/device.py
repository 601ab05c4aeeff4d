"""Every choice that depends on the hardware."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Device:
    """How to lay out batched work.

    Attributes
    ----------
    accelerator
        Whether transfers and launches are dear, so that batches should be wide.
    lanes
        The most points to evaluate side by side.
    chains
        The default number of Markov chains.
    workers
        Threads that run batches at once. XLA gives a small loop nothing from a second core.
    memory
        Bytes of intermediate results that one batch may hold.
    """

    accelerator: bool
    lanes: int
    chains: int
    workers: int
    memory: int

    def width(self, footprint: float, most: int | None = None) -> int:
        """The widest batch, a power of two, of lanes that each hold `footprint` numbers."""
        fitting = min(self.memory / (8 * max(footprint, 1)), most or self.lanes)
        return 1 << int(np.log2(max(fitting, 1)))

    def lanes_for_fits(self, work: int) -> int:
        """The most fits to run side by side, given the numbers that one evaluation reads.

        From jax 0.12 a small loop is one kernel on a CPU, and lanes only wait for each other.
        """
        if self.accelerator:
            return 2**16
        return 1 if jax.__version_info__ >= (0, 12) else min(2**19 // work + 1, 16)


CPU = Device(accelerator=False, lanes=8, chains=16, workers=CORES, memory=2**28)
GPU = Device(accelerator=True, lanes=1024, chains=256, workers=1, memory=2**32)


def current_device() -> Device:
    """The choices for JAX's default backend, which this starts."""
    _keep_freed_memory()
    return CPU if jax.default_backend() == "cpu" else GPU


@functools.cache
def _keep_freed_memory() -> None:
    """Free one large block, untouched. From then on glibc reuses smaller ones instead of mapping
    each afresh, which doubles the speed of XLA's matrix products and of our diagnostics.
    """
    np.empty(30 * 2**20, np.uint8)


def compiler_options(quick: bool) -> dict[str, Any]:
    """Options for XLA; `quick` is for programs that run for less time than they take to compile."""
    if jax.default_backend() != "cpu":
        return {}
    # XLA keeps to 256-bit vectors unless told that it may use wider ones where they exist.
    options: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
    if quick:
        options["xla_backend_optimization_level"] = 1
        if jax.__version_info__ < (0, 11):  # Its older code generator takes half the time.
            options["xla_cpu_use_fusion_emitters"] = False
    return options


def float_type() -> np.dtype:
    """The precision that JAX computes in."""
    return np.dtype(np.float64 if jax.config.read("jax_enable_x64") else np.float32)


@functools.cache
def _thread_pool() -> ThreadPoolExecutor:
    """Threads beside the caller's, started on first use."""
    return ThreadPoolExecutor(max(CORES - 1, 1), thread_name_prefix="samplers")


def one_blas_thread() -> AbstractContextManager[Any]:
    """For small algebra between blocks: BLAS's threads would spin on, and slow the next block."""
    return _blas().limit(limits=1)


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def parallel_map(function: Callable[[T], R], items: Sequence[T], workers: int = CORES) -> list[R]:
    """Apply `function` to each item, on the caller's thread and up to `workers - 1` more."""
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def work() -> None:
        try:
            for index in waiting:
                results[index] = function(items[index])
        finally:
            for _ in waiting:  # After an error or Ctrl-C, leave nothing for the other threads.
                pass

    helpers = [_thread_pool().submit(work) for _ in range(min(workers, len(items)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results
