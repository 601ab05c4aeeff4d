"""The progress bar."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from samplers.runtime import Verdict

_PATIENCE = 2.0  # Seconds before a bar appears unasked.


@contextlib.contextmanager
def progress_bar(
    title: str, show: bool | None, parts: int = 1
) -> Iterator[Callable[[Verdict], None]]:
    """A callback for the block loop. By default the bar appears only if the work takes a while.

    The work may have several `parts`, each of which finishes in turn.
    """
    began, done = time.monotonic(), 0
    bar: Any = None

    def update(verdict: Verdict) -> None:
        nonlocal bar, done
        progress, done = min((done + verdict.progress) / parts, 1), done + verdict.finished
        if bar is None:
            waited = time.monotonic() - began > _PATIENCE and done < parts
            if not (waited if show is None else show):
                return
            from tqdm import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
            bar = tqdm(desc=title, total=1.0, bar_format=layout, leave=False, miniters=0)
        bar.set_postfix_str(f"{verdict.evaluations:,} evaluations", refresh=False)
        bar.update(progress - bar.n)

    try:
        yield update
    finally:
        if bar is not None:
            bar.close()
