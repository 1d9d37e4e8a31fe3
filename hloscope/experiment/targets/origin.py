"""The StableHLO that a target's compiler is given, from a live function or from a dump."""

from dataclasses import dataclass

from jax.stages import Lowered

from hloscope._compat import deviceless, lowerings
from hloscope._compat.deviceless import Source
from hloscope.errors import HloscopeError, IncompatibleJax, InputError
from hloscope.experiment.child import ChildFailed, call_in_child
from hloscope.experiment.original import Original
from hloscope.experiment.replay import elided
from hloscope.experiment.replay.subject import device_count
from hloscope.experiment.targets.target import Target
from hloscope.ir.timeline import Snapshot, Timeline
from hloscope.progress import Progress

_CONVERSION_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Origin:
    name: str
    source: Source
    lowered: Lowered | None = None
    """For the target, where there is Python to lower."""


def origin_of_function(original: Original, target: Target) -> Origin:
    """JAX lowers some primitives in another way for each platform, so it traces again."""
    program = original.program
    lowered = program.lowered
    with program.settings():
        if program.function is not None:
            try:
                traced = program.function.trace(*program.args, **program.kwargs)  # type: ignore[attr-defined]
                lowered = traced.lower(lowering_platforms=(target.platform,))
            except IncompatibleJax:
                raise
            except Exception as error:
                raise HloscopeError(f"JAX cannot lower this function for {target.name}: {error}") from error
        return Origin(lowerings.module_name(lowered), deviceless.source_of(lowered), lowered)


def origin_of_dump(timeline: Timeline, progress: Progress) -> Origin:
    snapshot = _uncompiled(timeline)
    module, file = snapshot.module, snapshot.file.name
    for problem in module.problems:
        raise InputError(file, problem.line, f"{problem.cause}. Only a whole module can be compiled")
    try:
        text = call_in_child(
            deviceless.as_stablehlo,
            *(
                elided.fill(module.text, file)[0],
                module.entry.name,
                module.dialect == "hlo",
                device_count(module),
            ),
            seconds=_CONVERSION_SECONDS,
            step="Reading the module",
            progress=progress,
            warm=True,
        )
    except ChildFailed as error:
        raise InputError(file, None, f"XLA cannot read it: {error}") from None
    return Origin(module.name, Source(text))


def _uncompiled(timeline: Timeline) -> Snapshot:
    """XLA's own copy of the StableHLO lacks the Python lines, which its input HLO has."""
    early = [
        each
        for each in timeline
        if each.stage in ("stablehlo", "input") or (each.stage == "final" and not each.module.is_scheduled)
    ]
    if not early:
        raise HloscopeError(
            f"{timeline.label} is compiled already. Another target needs its StableHLO, or the "
            "`before_optimizations` file of its dump."
        )
    return max(early, key=lambda each: any(map(each.module.source, each.module)))
