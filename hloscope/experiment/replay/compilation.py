"""Compiles the text of a module. For the child."""

import dataclasses

from jax.stages import Compiled, Lowered

from hloscope._compat import hlo, hook, mlir, replay
from hloscope.analysis.memory.inplace import aliases_in
from hloscope.experiment.replay.arguments import signature
from hloscope.experiment.replay.subject import Subject, snapshot_of
from hloscope.formats.reader import ModuleReader
from hloscope.ir.module import Module
from hloscope.ir.timeline import Snapshot, Timeline
from hloscope.lowering.capture import capture_timeline


def compile_subject(subject: Subject, source: Snapshot) -> tuple[Lowered, Timeline, Compiled]:
    """The subject's text must have all its constants. The timeline starts with `source`, which need not."""
    module = source.module
    if subject.form == "compiled":
        shardings = (each.attributes.get("sharding", "") for each in module.entry.parameters)
        split = ["devices=" in each and "last_tile" not in each for each in shardings]
        lowered = replay.carrier(_call(subject, module), split)
        swap = hook.Swap("POST_SCHEDULER", hlo.parse(subject.text))
        compiled = hook.compile_swapped(lowered, {}, swap)
        final = snapshot_of(subject.file, compiled.as_text() or "")
        return lowered, Timeline(module.name, module.name, (final,)), compiled

    if subject.form == "input":
        code = mlir.from_hlo(hlo.parse(subject.text))
        call = _call(subject, ModuleReader().read_text(str(code), subject.file))
        donated = sorted(set(aliases_in(module.attributes.get("input_output_alias", "")).values()))
        if "buffer_donor" in module.attributes or (
            donated and len(call.arguments) != len(module.entry.parameters)
        ):
            donated = list(range(len(call.arguments)))  # To copy one too many does no harm.
    else:
        replay.make_main(code := mlir.parse(subject.text), module.entry.name)
        call, donated = _call(subject, module), replay.donated_arguments(code)
    lowered = replay.lowered_as(code, call, donated)
    timeline, compiled = capture_timeline(lowered)
    first = dataclasses.replace(source, stage=subject.form)
    return lowered, dataclasses.replace(timeline, snapshots=(first, *timeline[1:])), compiled


def _call(subject: Subject, module: Module) -> replay.Call:
    return replay.Call(*signature(module, subject.file), subject.devices, subject.options)
