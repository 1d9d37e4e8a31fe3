"""Picks one module's launches out of a trace, and sorts them into calls."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from hloscope.analysis.execution import execution_of
from hloscope.analysis.timing.command_buffers import is_buffered, with_instructions
from hloscope.errors import InputError
from hloscope.formats.reports.trace import Launch, Trace
from hloscope.ir.module import Module

_LEAST_MATCH = 0.8
"""The share of a program's traced instructions that the module must have, to be that program."""


def runs_of(trace: Trace, module: Module, program_id: int | None) -> list[list[Launch]]:
    """The launches of each call on each device, in order."""
    launches = _launches_of(trace, module, program_id)
    runs: dict[object, list[Launch]] = {}
    for launch in launches:
        runs.setdefault((launch.device, launch.run), []).append(launch)
    if launches[0].run is not None:
        return list(runs.values())
    return [run for stream in runs.values() for run in _split(stream, module)]


def _launches_of(trace: Trace, module: Module, program_id: int | None) -> list[Launch]:
    programs: dict[object, list[Launch]] = {}
    for launch in trace.launches:
        if launch.program[0] == module.name:
            programs.setdefault(launch.program[1], []).append(launch)
    if not programs:
        names = ", ".join(
            name for name, _ in Counter(each.program[0] for each in trace.launches).most_common(8)
        )
        advice = f"it has {names}, and --module picks one of a dump"
        raise InputError(trace.name, None, f"{module.name} did not run in this trace; {advice}")
    if trace.platform == "gpu":
        programs = {program: with_instructions(launches, module) for program, launches in programs.items()}

    def match(program: object) -> float:
        names = {each.instruction for each in programs[program] if not is_buffered(each)}
        return len(names & module.instructions.keys()) / len(names) if names else 1.0

    best = max(programs, key=lambda each: (match(each), each == program_id, len(programs[each])))
    if match(best) < _LEAST_MATCH:
        cause = f"{module.name} has other instructions in this trace; dump and trace the same run"
        raise InputError(trace.name, None, cause)
    return programs[best]


def _split(stream: Sequence[Launch], module: Module) -> Iterator[list[Launch]]:
    """A call begins each time that the device comes back to the first traced step of the schedule."""
    steps = _entry_steps(module)
    known = [launch for launch in stream if launch.instruction in steps] or stream
    opener = min(known, key=lambda launch: steps.get(launch.instruction, 0))
    places = {steps.get(launch.instruction, 0) for launch in known}
    _, runs = execution_of(module).kernels.get(opener.instruction, (None, None))
    is_alone = len(places) == 1 and not (runs and runs.loop)
    run: list[Launch] = []
    has_left = False
    for launch in stream:
        if (launch.instruction, launch.kernel) == (opener.instruction, opener.kernel) and has_left:
            yield run
            run, has_left = [], False
        run.append(launch)
        has_left |= is_alone or steps.get(launch.instruction, 0) > min(places)
    yield run


def _entry_steps(module: Module) -> Mapping[str, int]:
    """For each kernel, the position in the entry computation of it or of what calls it."""
    steps = {each.name: step for step, each in enumerate(module.entry.instructions)}
    for name, parent in execution_of(module).parents.items():
        steps[name] = steps.get(parent, 0)
    return steps
