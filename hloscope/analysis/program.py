"""Everything that is known of one compilation's final module, worked out on first use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from hloscope.analysis.compiling.repeats import PythonText, Repeat, repeats_in
from hloscope.analysis.cost import Cost, costs_of
from hloscope.analysis.execution import CONTROL_FLOW, Runs, execution_of
from hloscope.analysis.fusions import are_equal_fusions
from hloscope.analysis.memory import MemoryPlan, plan_of
from hloscope.analysis.peaks import Peaks, published_peaks
from hloscope.analysis.roofline import Bound, bound_of, host_waits
from hloscope.analysis.schedule import pair_of
from hloscope.analysis.sources import sources_of
from hloscope.analysis.target import device_of, platform_of
from hloscope.analysis.timing.profile import InstructionTime, Profile
from hloscope.compare.history import History
from hloscope.formats.reports.autotuning import Choice, read_choices
from hloscope.formats.reports.compiling import CompileTrace
from hloscope.formats.reports.decisions import read_refusals
from hloscope.formats.reports.kernels import KernelCode, Language, read_kernels, symbol_of
from hloscope.formats.reports.trace import Platform
from hloscope.ir.instruction import Instruction
from hloscope.ir.module import Module
from hloscope.ir.source import Provenance, Source
from hloscope.ir.timeline import Timeline


@dataclass(frozen=True, eq=False, repr=False)
class AnalysedProgram:
    timeline: Timeline
    profile: Profile | None = None
    siblings: Sequence[Timeline] = ()
    """All the compilations of its dump."""
    device: str = ""
    """A device to take the published peaks of, in place of the one that the dump or the profile names."""
    measured_peak: int | None = None
    """The bytes that a call was seen to take, with what libraries allocate."""
    compiling: CompileTrace | None = None
    """What was measured of its compilation."""
    python: PythonText = lambda _: None

    @property
    def module(self) -> Module:
        return self.timeline.final.module

    @property
    def kernels(self) -> Mapping[str, tuple[Instruction, Runs]]:
        return execution_of(self.module).kernels

    @cached_property
    def is_compiled(self) -> bool:
        """Whether its instructions are kernels. Before fusion, most of them will never touch memory."""
        return self.module.is_scheduled or any(
            each.operation == "fusion" for each, _ in self.kernels.values()
        )

    @cached_property
    def platform(self) -> Platform | None:
        return platform_of(self.timeline)

    @cached_property
    def peaks(self) -> Peaks | None:
        profiled = self.profile and self.profile.peaks
        return published_peaks(self.device) or profiled or published_peaks(device_of(self.timeline))

    @cached_property
    def memory(self) -> MemoryPlan:
        return plan_of(self.timeline)

    @cached_property
    def repeats(self) -> list[Repeat]:
        """The blocks that Python repeats. XLA's passes would blur them, so only its input can tell."""
        first = self.timeline.remembered(History).module(0)
        is_input = self.timeline[0].stage in ("stablehlo", "input")
        return repeats_in(first, self.python) if first and is_input and first.has_entry else []

    @cached_property
    def times(self) -> Mapping[str, InstructionTime]:
        return {each.name: each for each in self.profile.instructions} if self.profile else {}

    @cached_property
    def refusals(self) -> Mapping[str, str]:
        files = self.timeline.side_files.get("fusion-decisions", ())
        return {name: reason for file in files for name, reason in read_refusals(file.text()).items()}

    @cached_property
    def choices(self) -> Sequence[Choice]:
        return [
            each
            for file in self.timeline.side_files.get("autotuning", ())
            for each in read_choices(file.text())
        ]

    @cached_property
    def _code(self) -> Mapping[Language, Mapping[str, KernelCode]]:
        code: dict[Language, dict[str, KernelCode]] = {"ptx": {}, "llvm-ir": {}}
        for language, kernels in code.items():
            # The optimized code is read last, so that it replaces the rest.
            for file in sorted(
                self.timeline.side_files.get(language, ()), key=lambda each: "with-opt" in each.name
            ):
                kernels |= read_kernels(file.text(), language)
        return code

    def code(self, kernel: Instruction) -> list[KernelCode]:
        """What XLA generated for it, where that was dumped. Equal fusions share the code of one of them."""
        if (own := self._own_code(kernel)) or kernel.opcode != "fusion" or not any(self._code.values()):
            return own
        alike = (each for each, _ in self.kernels.values() if each.shape_text == kernel.shape_text)
        equal = (
            each for each in alike if self._own_code(each) and are_equal_fusions(self.module, each, kernel)
        )
        return next(map(self._own_code, equal), [])

    def _own_code(self, kernel: Instruction) -> list[KernelCode]:
        symbol = symbol_of(kernel.name)
        return [kernels[symbol] for kernels in self._code.values() if symbol in kernels]

    def cost(self, instruction: Instruction) -> Cost:
        return costs_of(self.module).instructions[instruction.name]

    def provenance(self, instruction: Instruction) -> Provenance:
        return sources_of(self.timeline).of(instruction)

    def source(self, instruction: Instruction) -> Source | None:
        return self.provenance(instruction).source

    def calls(self, instruction: Instruction) -> float:
        """How often it runs in one call of the program: measured, or else from the text."""
        if instruction.name in self.times:
            return self.times[instruction.name].calls
        if instruction.name in self._skipped:
            return 0
        return self.kernels[instruction.name][1].count if instruction.name in self.kernels else 1

    def seconds_in_flight(self, kernel: str) -> float | None:
        """Returns the measured time of a kernel together with the start and the end of its pair."""
        pair = pair_of(self.module, kernel)
        names = {kernel, pair.start, pair.done} if pair else {kernel}
        times = [self.times[name].seconds for name in names if name in self.times]
        return sum(times) if times else None

    @cached_property
    def _host_waits(self) -> Mapping[str, float]:
        return host_waits(self.module, self.peaks) if self.peaks else {}

    @cached_property
    def _skipped(self) -> frozenset[str]:
        """The kernels that the profile shows never ran: in a branch not taken, or in a loop with no trips."""
        module, skipped = self.module, set[str]()
        ran = {module.owners[name].name for name in self.times if name in module.owners}
        for name, parent in execution_of(module).parents.items() if self.times else ():
            holder, home = module.instructions[parent], module.owners[name].name
            # A loop whose condition left no trace either may have been compiled into one kernel.
            is_tested = holder.operation == "while" and holder.callees[0] in ran
            may_skip = is_tested or (holder.operation == "conditional" and parent in self.times)
            if home not in ran and (may_skip or parent in skipped):
                skipped.add(name)
        return frozenset(skipped)

    def bound(self, kernel: Instruction) -> Bound | None:
        if waited := self._host_waits.get(kernel.name):
            return Bound("host", waited)
        time = self.times.get(kernel.name)
        # The CPU backend compiles a small loop into one kernel, which the trace shows with nothing inside.
        is_one_kernel = kernel.operation not in CONTROL_FLOW or (time and time.seconds == time.total_seconds)
        if self.peaks is None or not is_one_kernel:
            return None
        return bound_of(self.module, kernel, self.cost(kernel), self.peaks)

    def slowdown(self, kernel: Instruction) -> float | None:
        """Its measured time over the least that it could take."""
        time = self.times.get(kernel.name)
        bound = time and self.bound(kernel)
        return time.seconds / (time.calls * bound.seconds) if time and bound and time.calls else None
