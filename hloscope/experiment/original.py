"""The program that trials are measured against, made ready to run."""

import contextlib
import os
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
from jax.stages import Compiled

from hloscope._compat import compiling
from hloscope.analysis.loops import trip_count
from hloscope.errors import HloscopeError, IncompatibleJax
from hloscope.experiment import hosts, timing
from hloscope.experiment.checking import Checker
from hloscope.experiment.closeness import epsilon_of
from hloscope.experiment.inputs import Sample, generated, samples_for
from hloscope.experiment.runner import Runner, devices_of, peak_bytes, runner_of
from hloscope.ir.timeline import Timeline
from hloscope.lowering.program import Program
from hloscope.progress import Progress

if TYPE_CHECKING:
    from hloscope.experiment.rehearsal import Rehearsal

_TF32_EPSILON = 2.0**-10
_WITHOUT_LIBRARY_FUSIONS = {"xla_cpu_experimental_ynn_fusion_type": ""}


class Original:
    """Everything is worked out on first use: a session that is only viewed runs nothing."""

    def __init__(
        self, program: Program, timeline: Timeline, compiled: Compiled, compile_seconds: float
    ) -> None:
        self.program, self.timeline, self.compiled = program, timeline, compiled
        self.compile_seconds = compile_seconds
        self.runner = runner_of(compiled)
        self.notes: list[str] = []
        """What limits every trial's evidence."""
        self._samples: list[Sample] | None = None
        self._checker: Checker | None = None

    @contextlib.contextmanager
    def in_force(self) -> Iterator[None]:
        """Whatever lowers or runs the program does so in here."""
        with self.program.settings(), hosts.together(hosts.processes_of(self.compiled)):
            yield

    @cached_property
    def devices(self) -> list[Any]:
        return devices_of(self.compiled)

    @property
    def platform(self) -> str:
        """The kind of device that the program runs on: "cpu", "gpu" or "tpu"."""
        return str(self.devices[0].platform)

    @cached_property
    def inputs(self) -> list[jax.Array]:
        """The flat arguments, on the device."""
        if isinstance(leaves := self.program.leaves, IncompatibleJax):
            raise leaves
        if any(isinstance(leaf, jax.Array) and leaf.is_deleted() for leaf in leaves):
            raise HloscopeError("An argument has been donated or deleted since the capture. Capture again.")
        if any(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in leaves):
            self.notes.append("Arguments given only as shapes were filled with random values.")
        values = (
            generated(leaf, n) if isinstance(leaf, jax.ShapeDtypeStruct) else leaf
            for n, leaf in enumerate(leaves)
        )
        tree: Any = self.compiled.in_tree
        shardings = tree.flatten_up_to(self.compiled.input_shardings)
        return [_placed(value, sharding) for value, sharding in zip(values, shardings, strict=True)]

    @cached_property
    def run_seconds(self) -> float:
        first = timing.time_call(self.runner, self.inputs)  # It also loads the program.
        return first if first > 1 else timing.time_call(self.runner, self.inputs)

    @cached_property
    def rehearsal(self) -> "Rehearsal":
        from hloscope.experiment.rehearsal import Rehearsal  # It needs more of jax than capture does.

        return Rehearsal(self.inputs, self.devices, self.compile_seconds, self.run_seconds)

    @cached_property
    def epsilon(self) -> float:
        module = self.timeline[0].module
        coarse_dots = self.platform != "cpu" and any(each.kind == "matmul" for each in module)
        return max(epsilon_of(module), _TF32_EPSILON if coarse_dots else 0)

    @cached_property
    def has_open_loops(self) -> bool:
        """Whether the number of trips of some loop depends on the inputs."""
        module = self.timeline[0].module
        return any(each.operation == "while" and trip_count(module, each) is None for each in module)

    def obstacle(self, changed: Compiled) -> str:
        """Why the two programs cannot be run here, if they cannot."""
        memory = (self.devices[0].memory_stats() or {}).get("bytes_limit")
        if self.platform == "cpu" and hasattr(os, "sysconf"):
            memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        needed = max(peak_bytes(self.compiled) or 0, peak_bytes(changed) or 0)
        is_too_large = any(hosts.gather("weighing the program", bool(memory and 2 * needed > memory)))
        return "It was neither checked nor timed: it needs more memory than there is." if is_too_large else ""

    def samples(self, progress: Progress) -> list[Sample]:
        if self._samples is None:
            given, *further = samples_for(self.inputs)
            ending = (
                self.rehearsal.ending(self.program.lowered, further, progress)
                if self.has_open_loops
                else further
            )
            if left_out := dict.fromkeys(each.name for each in further if each not in ending):
                self.notes.append(f"It was not checked on {', '.join(left_out)}, where a loop may never end.")
            self._samples = [given, *ending]
        return self._samples

    def checker(self, progress: Progress) -> Checker:
        if self._checker is None:
            self._checker = Checker(self.runner, self.inputs, self.samples(progress), lambda: self._referee)
        return self._checker

    @cached_property
    def _referee(self) -> Runner | None:
        """XLA's CPU library fusions have been seen to drop a NaN."""
        if "ynn_fusion" not in self.timeline.final.text:
            return None
        return runner_of(compiling.compile_afresh(self.program.lowered, _WITHOUT_LIBRARY_FUSIONS))


def _placed(value: Any, sharding: Any) -> Any:
    if isinstance(value, jax.Array) and (
        sharding is None or value.sharding.is_equivalent_to(sharding, value.ndim)
    ):
        return value
    return jax.device_put(value, sharding)
