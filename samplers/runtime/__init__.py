"""What every engine shares: tracing, batching, device choices, seeds and the block loop."""

from samplers.runtime.batching import Batcher
from samplers.runtime.device import Device, current_device
from samplers.runtime.loop import Engine, Verdict, run

__all__ = ["Batcher", "Device", "Engine", "Verdict", "current_device", "run"]
