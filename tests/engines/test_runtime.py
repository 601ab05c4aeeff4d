import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from samplers import Target
from samplers.runtime import Batcher
from samplers.runtime.device import CPU, parallel_map
from samplers.runtime.graph import Graph


@pytest.mark.parametrize(("width", "capacity"), [(1, 5), (4, 4), (4, 12)])
def test_any_number_of_lanes_through_one_program(width, capacity):
    traces = []

    def prepare(offset):
        traces.append(offset)
        return lambda lanes: {"sum": lanes[0].sum(axis=1) + lanes[1] + offset}

    batcher = Batcher(prepare, width, capacity)
    for count in (1, 3, 4, 13, 100):
        rows, numbers = np.arange(2.0 * count).reshape(count, 2), np.arange(count)
        for work in (0, np.inf):
            assert np.array_equal(
                batcher((rows, numbers), 0.5, work=work)["sum"], 5 * numbers + 1.5
            )
    assert len(traces) == 1


def test_work_is_shared_between_threads():
    meeting = threading.Barrier(2, timeout=10)
    assert sorted(parallel_map(lambda _: meeting.wait(), range(2), workers=2)) == [0, 1]


def test_an_error_in_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda item: 1 / (item - 57), range(100))


def test_many_points_on_many_events_stay_in_bounded_memory():
    events = np.random.default_rng(0).normal(size=1_000_000)
    target = Target.from_log_density(lambda x: -jnp.log1p((events - x[0]) ** 2).sum(), [0.0])
    points = np.linspace(-1, 1, 4096)[:, None]
    values, _ = target.evaluate(points)
    plain = [-np.log1p((events - x) ** 2).sum() for x in points[::512]]
    assert values[::512] == pytest.approx(plain, rel=1e-12)
    (batcher,) = (item for item in target.cache.values() if isinstance(item, Batcher))
    assert batcher._compiled.result().memory_analysis().temp_size_in_bytes < CPU.memory


def test_work_on_the_data_alone_is_done_once():
    graph = Graph(
        lambda x, n: (n * jnp.log(x) - jax.scipy.special.gammaln(n + 1)).sum(), 1.0, np.ones(3)
    )
    bound = graph.bind({}, jnp.array([1.0, 2, 3]))
    assert bound(np.e) == pytest.approx(6 - np.log(12))
    assert "lgamma" not in str(jax.make_jaxpr(bound)(1.0))
