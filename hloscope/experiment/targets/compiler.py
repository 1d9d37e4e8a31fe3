"""Runs a target's compiler in a child, which keeps its library, its settings and its crashes to itself."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hloscope._compat import deviceless, hook
from hloscope._compat.deviceless import Build, Source
from hloscope.errors import HloscopeError
from hloscope.experiment.child import call_in_child
from hloscope.experiment.targets.gpus import GPUS
from hloscope.experiment.targets.target import Target
from hloscope.ir.timeline import Timeline
from hloscope.lowering.capture import dump_options, timeline_in
from hloscope.progress import Progress

_MAX_SECONDS = 3600
# Autotuning runs kernels, and there is nothing to run them on.
_OWN_OPTIONS: dict[str, dict[str, Any]] = {"tpu": {}, "cuda": {"xla_gpu_autotune_level": 0}}


@dataclass(frozen=True, slots=True)
class Compiler:
    target: Target
    progress: Progress

    def build(self, source: Source, options: Mapping[str, Any], swap: hook.Swap | None = None) -> Build:
        build: Build = self._call(_compile, source, options, swap and (swap.stage, swap))
        return build

    def capture(self, source: Source, name: str) -> tuple[Timeline, Build]:
        with tempfile.TemporaryDirectory(prefix="hloscope-") as folder:
            build = self.build(source, dump_options(folder))
            return timeline_in(folder, name, source.text), build

    def hlo_at(self, source: Source, options: Mapping[str, Any], stage: hook.Stage) -> str:
        """Returns the HLO as XLA's hook sees it."""
        text: str = self._call(_hlo_at, source, options, stage)
        return text

    def _call(self, function: Any, *args: Any) -> Any:
        step = f"Compiling for {self.target.name}"
        return call_in_child(
            function, self.target, *args, seconds=_MAX_SECONDS, step=step, progress=self.progress, warm=True
        )


def _compile(target: Target, source: Source, options: Mapping[str, Any], change: Any) -> Build:
    count = deviceless.device_count(source)
    if target.platform == "tpu":
        devices = deviceless.tpu_devices(target.tpu_topology(count))
    else:
        devices = deviceless.gpu_devices(GPUS[target.model].description(), count)
    if len(devices) < count:
        raise HloscopeError(f"the program uses {count} devices, and {target.name} has {len(devices)}")
    return deviceless.compile_for(devices, source, _OWN_OPTIONS[target.platform] | dict(options), change)


def _hlo_at(target: Target, source: Source, options: Mapping[str, Any], stage: hook.Stage) -> str:
    return hook.text_seen_by(lambda read: _compile(target, source, options, (stage, read)))
