"""The block loop, which drives every engine."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

from samplers.runtime.device import one_blas_thread

State = TypeVar("State")


class Verdict(NamedTuple):
    """Where a run stands after a block."""

    finished: bool
    progress: float  # A guess at the fraction done.
    evaluations: int


class Engine(Protocol[State]):
    """An algorithm that advances in blocks. Its state is an immutable tree of arrays."""

    def init(self) -> State:
        """The state before the first block."""

    def block(self, state: State) -> State:
        """Run one compiled block."""

    def adapt(self, state: State) -> State:
        """Learn from the block, and plan the next."""

    def verdict(self, state: State) -> Verdict:
        """Say whether to stop."""


def run(
    engine: Engine[State], on_block: Callable[[Verdict], None] | None = None
) -> tuple[State, bool]:
    """Run an engine until it is finished or the user presses Ctrl-C.

    Returns the last whole state, and whether the run was interrupted.
    """
    state = engine.init()
    try:
        while not engine.verdict(state).finished:
            advanced = engine.block(state)
            with one_blas_thread():
                state = engine.adapt(advanced)
            if on_block is not None:
                on_block(engine.verdict(state))
    except KeyboardInterrupt:
        return state, True
    return state, False
