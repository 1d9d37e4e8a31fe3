"""Compares a changed program with the original, as far as the change's exactness promises."""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from hloscope.experiment.closeness import Standard, allowance, gaps, is_rounding, nudged, relative_error
from hloscope.experiment.inputs import Array, Sample, inputs_of, is_float, placed, samples_for
from hloscope.experiment.runner import Runner, run, to_host
from hloscope.progress import Progress, silent
from hloscope.records.outcome import Check
from hloscope.rewrites.rule import LOWERS_PRECISION

_CACHE_BYTES = 256 << 20
_MAX_FLIPPED = 0.1
"""The share of integer outputs, such as an argmax, that lower precision may change."""
_NOISE = 0.1
_NOISE_NOTE = (
    "These outputs are rounding noise in the original, so they are compared only on your arguments: {}."
)


class Checker:
    """Keeps the original's outputs, as far as they fit, for the next change."""

    def __init__(
        self,
        original: Runner,
        given: Sequence[jax.Array],
        samples: Sequence[Sample] | None = None,
        referee: Callable[[], Runner | None] = lambda: None,
    ) -> None:
        """`referee` gives the original compiled in another way. It is asked only about a mismatch."""
        self._original, self._given, self._referee = original, given, referee
        self._samples = samples_for(given) if samples is None else samples
        self._cache: dict[Sample, tuple[list[jax.Array], list[Array]]] = {}
        self._cached_bytes = 0

    def check(self, changed: Runner, standard: Standard, progress: Progress = silent) -> Check:
        samples = [each for each in self._samples if not each.skipped_by & standard.exactness]
        tried: dict[str, None] = {}
        error, notes, noise = 0.0, list[str](), list[int]()
        for number, sample in enumerate(samples):
            progress(f"Checking on {sample.name}", number / len(samples))
            tried[sample.name] = None
            inputs, expected = self._expected(sample)
            got = run(changed, inputs)
            mismatch = self._mismatch(sample, inputs, expected, got, standard, noise)
            if not number:
                pairs = enumerate(zip(expected, got, strict=False))
                errors = {
                    n: relative_error(a, gaps(a, b, standard)) for n, (a, b) in pairs if a.shape == b.shape
                }
                noise = [] if mismatch else self._noise(inputs, expected, errors, standard)
                error = max((each for n, each in errors.items() if n not in noise), default=0.0)
                notes += [_NOISE_NOTE.format(", ".join(map(str, noise)))] if noise else []
            if not mismatch:
                continue
            referee = self._referee()
            if referee is None or self._mismatch(sample, inputs, run(referee, inputs), got, standard, noise):
                return Check(tuple(tried), error, f"on {sample.name}, {mismatch}", tuple(notes))
            notes.append(
                f"The original looks wrong on {sample.name}, where {mismatch}. "
                "Compiled without XLA's library fusions, it agrees with the change."
            )
        return Check(tuple(tried), error, "", tuple(notes[: 1 + bool(noise)]))

    def _noise(
        self, inputs: list[jax.Array], expected: list[Array], errors: dict[int, float], standard: Standard
    ) -> list[int]:
        """The few outputs that are all rounding error, like the gradient of a bias that softmax cancels."""
        suspects = [n for n, error in errors.items() if error > _NOISE and is_float(expected[n].dtype)]
        if not suspects or standard.exactness & LOWERS_PRECISION or 4 * len(suspects) > len(errors):
            return []
        shaken = self._shaken(inputs, standard, 1)
        return [
            n
            for n in suspects
            if relative_error(expected[n], gaps(expected[n], shaken[n], standard)) > _NOISE
        ]

    def _expected(self, sample: Sample) -> tuple[list[jax.Array], list[Array]]:
        if sample in self._cache:
            return self._cache[sample]
        inputs = inputs_of(sample, self._given)
        outputs = run(self._original, inputs)
        size = sum(each.nbytes for each in outputs) + sum(each.size * each.dtype.itemsize for each in inputs)
        if self._cached_bytes + size <= _CACHE_BYTES:
            self._cache[sample], self._cached_bytes = (inputs, outputs), self._cached_bytes + size
        return inputs, outputs

    def _mismatch(
        self,
        sample: Sample,
        inputs: list[jax.Array],
        expected: list[Array],
        got: list[Array],
        standard: Standard,
        noise: list[int],
    ) -> str:
        if [(each.shape, each.dtype) for each in expected] != [(each.shape, each.dtype) for each in got]:
            return "the outputs have other shapes or types"
        shaken: list[list[Array]] = []
        for number, (old, new) in enumerate(zip(expected, got, strict=True)):
            if number in noise or np.array_equal(old, new):
                continue
            gap, allowed = gaps(old, new, standard), allowance(old, standard)
            if standard.exactness and sample.group is None and is_float(old.dtype):
                # The original overflowed, and another order need not.
                gap = np.where(np.isfinite(old), gap, 0)
            beyond = gap > allowed
            flips = standard.exactness & LOWERS_PRECISION and not is_float(old.dtype)
            if beyond.mean() <= (_MAX_FLIPPED if flips else 0):
                continue
            shaken = shaken or [self._shaken(inputs, standard, direction) for direction in (1, -1)]
            # A value on a threshold moves the result on one side only, and that is no excuse.
            either = np.minimum if sample.on_edges else np.maximum
            if not is_rounding(gap, allowed, either(*(gaps(old, each[number], standard) for each in shaken))):
                worst = np.unravel_index(np.where(beyond, gap, 0).argmax(), gap.shape)
                index = str(list(map(int, worst))) if worst else ""
                return (
                    f"output {number}{index} is {new[worst]!s} and the original's is {old[worst]!s} "
                    f"({int(beyond.sum()):,} of {gap.size:,} values differ)"
                )
        return ""

    def _shaken(self, inputs: list[jax.Array], standard: Standard, direction: int) -> list[Array]:
        moved = [
            placed(nudged(to_host(x), standard, direction), x) if is_float(x.dtype) else x for x in inputs
        ]
        return run(self._original, moved)
