"""Runs both programs on the same inputs, and compares all that they give as far as the change promises."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from hloscope import units
from hloscope.backends import arrays, hosts
from hloscope.backends.arrays import Array, is_finite, is_float, to_host, widened
from hloscope.backends.executable import Executable, Outputs
from hloscope.errors import HloscopeError
from hloscope.experiment.inputs import Sample
from hloscope.experiment.original import Original, Reference
from hloscope.experiment.tolerance import Tolerance, allowance, gaps, is_rounding, nudged, relative_error
from hloscope.progress import Progress
from hloscope.rewrites.rule import BIT_EXACT, LOWERS_PRECISION, REASSOCIATES, Exactness

UserTest = Callable[[Any, Any], object]
"""Takes the original's results and the changed program's, and says whether they agree."""

_MAX_FLIPPED = 0.1
"""The share of integer outputs, such as an argmax, that lower precision may change."""
_NOISE = 0.1
_ON_ZEROS = 3e-3
"""The relative error that sums in another order may have on all zeros, where a matrix is often singular."""
_WRONG_ORIGINAL = (
    "The original looks wrong on {}, where {}. "
    "Compiled without XLA's library fusions, it agrees with the change."
)


@dataclass(frozen=True, slots=True)
class Standard:
    """What a change is held to."""

    exactness: Exactness = BIT_EXACT
    is_handwritten: bool = False
    """A text that the user wrote promises the same results, and says nothing about rounding."""
    test: UserTest | None = None
    """The user's own test, which takes the place of hloscope's."""
    is_search: bool = False
    """Whether the inputs need only exercise the built-in rewrites as a set, and not each rule by itself."""
    is_exercised: bool = False
    """Whether the inputs are known to reach the changed code, as they are for the patch of a trial."""


@dataclass(slots=True)
class Evidence:
    """What the runs of a changed program showed."""

    runs: dict[Sample, "Observation"] = field(default_factory=dict)
    error: float = 0.0
    mismatch: str = ""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Observation:
    """One run of a changed program, as far as the original's outputs are finite."""

    digest: int
    differs: bool
    """Whether any of those elements differs at all from the original's."""
    finite: frozenset[str]
    """The outputs of the original that have a finite element, or no element."""


def gather_evidence(
    original: Original, changed: Executable, standard: Standard, progress: Progress
) -> Evidence:
    """Stops at the first mismatch. Raises `ChildDied` if the changed program hangs or crashes."""
    evidence, noise, remarks = Evidence(), set[str](), dict[str, str]()
    samples = [each for each in original.samples if not each.skipped_by & standard.exactness]
    for number, sample in enumerate(samples[:1] if standard.test else samples):
        progress(f"Checking on {sample.name}", number / len(samples))
        if (reference := original.reference(sample, progress)) is None:
            continue
        results, got = original.run(changed, reference, progress)
        evidence.runs[sample] = observe(reference.outputs, got)
        judge = _Judge(original, sample, reference, standard, progress)
        if standard.test:
            mismatch = _failure_of(standard.test, reference.results, results)
        else:
            mismatch = judge.mismatch(reference.outputs, got, noise)
        if not number:
            errors = judge.errors(got)
            noise = set() if mismatch or standard.test else judge.noise(errors)
            evidence.error = max((error for name, error in errors.items() if name not in noise), default=0.0)
        if mismatch and not standard.test and (referee := original.referee):
            outputs = original.run(referee, reference, progress)[1]
            if not judge.mismatch(outputs, got, noise):
                remarks.setdefault("referee", _WRONG_ORIGINAL.format(sample.name, mismatch))
                continue
        if mismatch:
            evidence.mismatch = f"on {sample.name}, {mismatch}"
            break
        for kind, remark in _special_values(reference.outputs, got):
            remarks.setdefault(kind, f"On {sample.name}, {remark}.")
    if noise:
        names = ", ".join(sorted(noise))
        remarks["noise"] = f"In the original these are rounding noise, so they were left out: {names}."
    evidence.notes += remarks.values()
    return evidence


def observe(expected: Outputs, got: Outputs) -> Observation:
    digest, differs, finite = 0, expected.keys() != got.keys(), set()
    for name, old in expected.items():
        mask, new = is_finite(old), got.get(name)
        finite |= {name} if mask.any() or not mask.size else set()
        if new is None or new.shape != old.shape:
            differs = True
            continue
        values = new[mask].tobytes()
        digest, differs = zlib.crc32(values, digest), differs or values != old[mask].tobytes()
    return Observation(digest, differs, frozenset(finite))


def _failure_of(test: UserTest, expected: Any, got: Any) -> str:
    try:
        answer = test(expected, got)
    except AssertionError as error:
        answer, failure = False, f"your check fails: {' '.join(str(error).split()):.300}".rstrip(": ")
    else:
        failure = "your check returns False"
    if np.shape(answer) or np.asarray(answer).dtype != bool:  # type: ignore[call-overload]
        raise HloscopeError(f"`check` has to return True or False, and it returned {answer!r:.80}.")
    return max(hosts.gather("running your check", "" if answer else failure))


def _special_values(expected: Outputs, got: Outputs) -> Iterator[tuple[str, str]]:
    """Describes the NaNs and infinities that one program has and the other lacks."""
    for name, old in expected.items():
        new = got.get(name)
        if new is None or new.shape != old.shape or not is_float(old.dtype) or not is_float(new.dtype):
            continue
        for noun, test in (("NaN", np.isnan), ("infinite value", np.isinf)):
            before, after = test(widened(old)), test(widened(new))
            if gone := int((before & ~after).sum()):
                yield f"fewer {noun}", f"the change takes {units.count(gone, noun)} out of {name}"
            if added := int((after & ~before).sum()):
                yield f"more {noun}", f"the change brings {units.count(added, noun)} into {name}"


@dataclass(slots=True)
class _Judge:
    """Tells rounding from a fault, for the outputs of one sample."""

    original: Original
    sample: Sample
    reference: Reference
    standard: Standard
    progress: Progress
    _shaken: dict[tuple[Tolerance, int], Mapping[str, Array]] = field(default_factory=dict)

    def errors(self, got: Outputs) -> dict[str, float]:
        pairs = ((name, old, got[name]) for name, old in self.reference.outputs.items() if name in got)
        return {
            name: relative_error(old, gaps(old, new, self._tolerance(name)))
            for name, old, new in pairs
            if (old.shape, old.dtype) == (new.shape, new.dtype)
        }

    def noise(self, errors: Mapping[str, float]) -> set[str]:
        """Returns the few outputs that are all rounding, like the gradient of a bias that softmax cancels."""
        expected = self.reference.outputs
        suspects = [
            name for name, error in errors.items() if error > _NOISE and is_float(expected[name].dtype)
        ]
        if self.standard.exactness & LOWERS_PRECISION or 4 * len(suspects) > len(errors):
            return set()
        return {name for name in suspects if relative_error(expected[name], self._movement(name, 1)) > _NOISE}

    def mismatch(self, expected: Outputs, got: Outputs, noise: set[str]) -> str:
        for name in {**expected, **got}:
            old, new = expected.get(name), got.get(name)
            if old is None or new is None:
                return f"only {'the original' if new is None else 'the changed program'} has {name}"
            if (old.shape, old.dtype) != (new.shape, new.dtype):
                theirs, ours = (f"{each.dtype}{list(each.shape)}" for each in (old, new))
                return f"{name} is {ours} and the original's is {theirs}"
            if name not in noise and not np.array_equal(old, new) and (fault := self._fault(name, old, new)):
                return fault
        return ""

    def _fault(self, name: str, old: Array, new: Array) -> str:
        tolerance = self._tolerance(name)
        gap, allowed = gaps(old, new, tolerance), allowance(old, tolerance)
        if tolerance.exactness and self.sample.group is None:
            gap = np.where(is_finite(old), gap, 0)  # The original overflowed, and another order need not.
        if self.sample.is_zero and tolerance.exactness & REASSOCIATES and tolerance.relative:
            allowed = allowed * min(max(_ON_ZEROS / tolerance.relative, 1), 32)
        beyond = gap > allowed
        flips = tolerance.exactness & LOWERS_PRECISION and not is_float(old.dtype)
        if beyond.mean() <= (_MAX_FLIPPED if flips else 0):
            return ""
        # A value on a threshold moves the result on one side only, and that is no excuse.
        either = np.minimum if self.sample.on_edges else np.maximum
        if is_rounding(gap, allowed, either(self._movement(name, 1), self._movement(name, -1))):
            return ""
        worst = np.unravel_index(np.where(beyond, gap, 0).argmax(), gap.shape)
        index = str(list(map(int, worst))) if worst else ""
        count = f" ({int(beyond.sum()):,} of {gap.size:,} values differ)" if gap.size > 1 else ""
        return f"{name}{index} is {new[worst]!s} and the original's is {old[worst]!s}{count}"

    def _tolerance(self, name: str) -> Tolerance:
        return Tolerance(self.standard.exactness, self.original.epsilon(name), self.standard.is_handwritten)

    def _movement(self, name: str, direction: int) -> Array:
        """Returns how far an output of the original moves when the inputs are nudged by its rounding."""
        old, tolerance = self.reference.outputs[name], self._tolerance(name)
        if (tolerance, direction) not in self._shaken:
            inputs: list[jax.Array] = [
                arrays.like(nudged(to_host(x), tolerance, direction), x) if is_float(x.dtype) else x
                for x in self.reference.inputs
            ]
            shaken = self.original.reference_on(inputs, self.progress)
            self._shaken[tolerance, direction] = shaken.outputs if isinstance(shaken, Reference) else {}
        moved = self._shaken[tolerance, direction].get(name, old)
        return gaps(old, moved if moved.shape == old.shape else old, tolerance)
