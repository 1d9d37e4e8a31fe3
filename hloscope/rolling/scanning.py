"""Runs a block of equations as the body of a `lax.scan`."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from hloscope._compat import jaxprs

Key = Hashable
"""Names a value of the body."""


class Step(NamedTuple):
    equation: Any
    inputs: Sequence[Key]
    outputs: Sequence[Key]
    instead: Callable[..., Any] | None = None
    """What to call in the place of the equation's primitive."""


@dataclass(slots=True)
class Scan:
    length: int
    steps: list[Step] = field(default_factory=list)
    whole: dict[Key, Any] = field(default_factory=dict)
    """The values that are the same on every trip."""
    rows: dict[Key, Any] = field(default_factory=dict)
    """The values that differ, stacked along their first axis."""
    states: dict[Key, tuple[Any, Key]] = field(default_factory=dict)
    """For each carried value, what it starts as, and what it is on the next trip."""

    def keep_last(self, key: Key, aval: Any) -> Key:
        """Makes the loop carry a value out of its last trip. Returns the key of that state."""
        for state, (_, following) in self.states.items():
            if following == key:
                return state
        self.states["last", key] = jaxprs.zeros_of(aval, aval.shape, aval.dtype), key
        return "last", key

    def run(self, stacked: Sequence[Key]) -> tuple[dict[Key, Any], list[Any]]:
        """Returns each state after the last trip, and each of the values in `stacked` from every trip."""

        def trip(states: list[Any], rows: list[Any]) -> tuple[list[Any], list[Any]]:
            values = self.whole | dict(zip((*self.states, *self.rows), (*states, *rows), strict=True))
            for step in self.steps:
                results = applied(step.equation, [values[each] for each in step.inputs], step.instead)
                values.update(zip(step.outputs, results, strict=True))
            return [values[key] for _, key in self.states.values()], [values[key] for key in stacked]

        initial = [value for value, _ in self.states.values()]
        finals, stacks = lax.scan(trip, initial, list(self.rows.values()), self.length)
        return dict(zip(self.states, finals, strict=True)), stacks


def applied(equation: Any, operands: Sequence[Any], instead: Callable[..., Any] | None = None) -> Any:
    """Returns the results of an equation on other operands. They keep its line and its name scope."""
    with jaxprs.placed_at(equation.source_info, equation):
        return [instead(*operands)] if instead else jaxprs.bind(equation, operands, equation.params)


def stacked_slices(array: Any, starts: np.ndarray, sizes: Sequence[int]) -> jax.Array | None:
    """Returns the slices that begin at each row of `starts`, stacked. Returns None unless they are a tiling.

    A loop could slice the array itself, but its gradient would then add up whole arrays on every trip.
    """
    moving = np.flatnonzero((starts != starts[0]).any(axis=0))
    if len(moving) != 1:
        return None
    axis, count = int(moving[0]), len(starts)
    strides = np.diff(starts[:, axis])
    if (strides != strides[0]).any() or abs(strides[0]) != sizes[axis]:
        return None
    first = [int(each) for each in starts.min(axis=0)]
    extents = [size * (count if number == axis else 1) for number, size in enumerate(sizes)]
    if tuple(extents) != array.shape:
        array = lax.slice(array, first, [start + size for start, size in zip(first, extents, strict=True)])
    tiles = jnp.moveaxis(lax.reshape(array, (*sizes[:axis], count, *sizes[axis:])), axis, 0)
    return tiles if strides[0] > 0 else lax.rev(tiles, [0])
