"""Says which inputs exercised a change, since two programs can agree without the change ever counting.

Both may give only NaNs. The change may lie in a branch that never ran, or a `where` may drop its result.
An input on which the outputs differ at all, if only by rounding, has exercised the change. Where that
proves too little, the program is compiled once more with the changed values spoiled on purpose. An input
counts only if that fault shows in an output, at an element where the original's is finite.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.stages import Lowered

from hloscope._compat import lowerings, mlir
from hloscope.backends.executable import Executable
from hloscope.changes.plan import Plan
from hloscope.changes.rewrite import Rewrite, is_built_in, rule_of
from hloscope.changes.sites import find_sites
from hloscope.child import ChildDied
from hloscope.experiment.building import Candidate, executable_of
from hloscope.experiment.checking import Evidence, Standard, observe
from hloscope.experiment.dataflow import Dataflow
from hloscope.experiment.inputs import Sample
from hloscope.experiment.original import Original
from hloscope.lowering.stages import splicer_of
from hloscope.progress import Progress
from hloscope.rewrites.reuse import are_arrays
from hloscope.rewrites.rule import BIT_EXACT, Match, Rule


class Unchecked(Exception):
    """No input exercised the change. The message says why, and what to supply."""


def exercising(
    original: Original, candidate: Candidate, evidence: Evidence, standard: Standard, progress: Progress
) -> list[Sample]:
    """Returns the samples that exercised the change. Raises `Unchecked` if none did.

    Unless the user's own test decides, every output that the change reaches has to be finite on some sample.
    """
    plan, runs = candidate.plan, evidence.runs
    names = list(dict.fromkeys(name for sample in runs for name in original.output_names(sample)))
    reached = names
    if not (plan.options or plan.uses_hook or original.program.runs_as_written):
        reach = Dataflow.of(candidate.stablehlo.module).changed_from(original.dataflow)
        reached = [name for name in names if original.is_among(name, reach)]
        blind = [name for name in reached if not any(name in each.finite for each in runs.values())]
        if blind and not standard.test:
            raise _unchecked(
                original, f"the original's {blind[0]} is NaN or infinite on every input", "is finite"
            )
    samples = [sample for sample, each in runs.items() if not each.finite.isdisjoint(reached or names)]
    if not samples:
        raise _unchecked(original, "the original gives no finite value on any input", "gives some")

    shown = {sample for sample in samples if runs[sample].differs}
    probes = dict(_probes(original, candidate, standard, progress))
    # With one change and no option, nothing else can have made the outputs differ.
    is_proven = bool(shown) and len(probes) == 1 and not plan.options
    for rewrites, build in probes.items():
        earlier = (seen for part, seen in original.exercised.items() if set(rewrites).issuperset(part))
        noticed = shown if is_proven else set[Sample]().union(*earlier).intersection(samples)
        if not noticed:
            progress("Checking that the inputs exercise the change", None)
            noticed = set(_noticing(original, build, samples, evidence, progress))
        if not noticed:
            what = f"the rewrite {rewrites[0].name}" if rewrites else "the changed code"
            raise _unchecked(original, f"on no input does the result of {what} reach a finite output", "does")
        if rewrites:
            original.exercised[rewrites] = noticed
        shown = shown | noticed
    return [sample for sample in samples if sample in shown or not probes]


def _unchecked(original: Original, cause: str, remedy: str) -> Unchecked:
    return Unchecked(f"it could not be checked, because {cause}. {original.supply} on which it {remedy}")


def _probes(
    original: Original, candidate: Candidate, standard: Standard, progress: Progress
) -> Iterator[tuple[tuple[Rewrite, ...], Callable[[], Executable | None]]]:
    """Yields each rule's rewrites, or none for the user's own text, with a way to build it spoiled."""
    plan, rewrites = candidate.plan, (*candidate.plan.rewrites, *candidate.plan.inside_xla)
    subjects: dict[str, tuple[Rewrite, ...]] = {}
    for each in rewrites:  # Each probe is a whole compilation, which a search cannot afford for every rule.
        name = "" if standard.is_search and is_built_in(each) else each.name
        if name and subjects and each in plan.rewrites and _is_second_step(original, each):
            name = next(reversed(subjects))
        subjects[name] = (*subjects.get(name, ()), each)
    for subject in subjects.values():
        yield subject, functools.partial(_with_spoiled_rules, original, plan, subject, progress)
    if plan.is_handwritten and not plan.uses_hook and not rewrites and not standard.is_exercised:
        yield (), functools.partial(_with_spoiled_text, original, candidate, progress)


def _is_second_step(original: Original, rewrite: Rewrite) -> bool:
    """Says whether it only changes an earlier replacement, which may have a branch for rare values."""
    return is_built_in(rewrite) and not find_sites(original.stablehlo.module, [rule_of(rewrite)])


def _noticing(
    original: Original,
    build: Callable[[], Executable | None],
    samples: list[Sample],
    evidence: Evidence,
    progress: Progress,
) -> Iterator[Sample]:
    if (spoiled := build()) is None:
        yield from samples
        return
    for sample in samples:
        reference = original.reference(sample, progress)
        assert reference is not None
        try:
            outputs = original.run(spoiled, reference, progress)[1]
        except (ChildDied, jax.errors.JaxRuntimeError):  # A hang or an error shows the fault too.
            yield sample
            return
        if observe(reference.outputs, outputs) != evidence.runs[sample]:
            yield sample


def _with_spoiled_rules(
    original: Original, plan: Plan, subject: tuple[Rewrite, ...], progress: Progress
) -> Executable:
    def spoil(rewrites: tuple[Rewrite, ...]) -> tuple[Rewrite, ...]:
        return tuple(_Spoiled.from_json(each.to_json()) if each in subject else each for each in rewrites)

    plan = dataclasses.replace(plan, rewrites=spoil(plan.rewrites), inside_xla=spoil(plan.inside_xla))
    lowered, _ = original.program.lower(plan)
    return executable_of(original, lowered, plan, original.program.swap(lowered, plan)[0], progress)[0]


def _with_spoiled_text(original: Original, candidate: Candidate, progress: Progress) -> Executable | None:
    """Returns None where the text has no op that the original lacks."""
    lowered: Lowered = candidate.lowered
    splicer = splicer_of(module := mlir.copy_of(lowered), lowerings.platform_of(lowered))
    first = Dataflow(splicer.graph).first_changes(original.dataflow)
    nodes = [
        node for node in set(splicer.graph.nodes()).intersection(first) if are_arrays([node]) and node.size
    ]
    if not nodes:
        return None
    splicer.splice([Match(node, [node], _spoiled, BIT_EXACT, "") for node in nodes])
    return executable_of(original, lowerings.with_module(lowered, module), candidate.plan, None, progress)[0]


class _Spoiled(Rewrite):
    """A rewrite whose replacement gives wrong values."""

    def _rule(self) -> Rule:
        rule = super()._rule()

        def spoil(match: Match) -> Match:
            def replacement(*inputs: Any) -> Any:
                return jax.tree.map(_spoiled, match.replacement(*inputs))

            return dataclasses.replace(match, replacement=replacement, together=[*map(spoil, match.together)])

        @functools.wraps(rule.find)
        def find(*args: Any, **settings: Any) -> Iterator[Match]:
            return map(spoil, rule.find(*args, **settings))

        return dataclasses.replace(rule, find=find)


def _spoiled(value: Any) -> Any:
    """Changes each value's sign, size and rank, so that no later `abs`, norm or `argmax` hides it."""
    value = jnp.asarray(value)
    if jnp.issubdtype(value.dtype, jnp.inexact):
        return (1 - 3 * value).astype(value.dtype)
    return ~value if value.dtype == bool else value ^ 1
