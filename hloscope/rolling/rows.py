"""Evaluates a jaxpr, without taking an array apart into rows only to put them together again.

A scan takes and gives stacks, where the Python around it has a value for each trip. XLA would remove most of
the slices in between, but only after it has spent much of the time that the scan saves.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from hloscope._compat import jaxprs
from hloscope.rolling.scanning import applied, stacked_slices

_FEW = 3


@dataclass(eq=False, slots=True)
class _Stack:
    array: Any
    rows: dict[int, Any] = field(default_factory=dict)

    def row(self, index: int) -> Any:
        """One `unstack` is quicker to trace and to differentiate than many slices."""
        if index not in self.rows and len(self.rows) < _FEW:
            self.rows[index] = lax.index_in_dim(self.array, index, keepdims=False)
        elif index not in self.rows:
            self.rows.update(enumerate(jnp.unstack(self.array)))
        return self.rows[index]


class _Row(NamedTuple):
    """A value that stays in its stack until it is needed, since the next loop may take the whole stack."""

    stack: _Stack
    number: int


class Evaluation:
    def __init__(self, jaxpr: Any, arguments: Sequence[Any]) -> None:
        self.eqns = jaxpr.eqns
        self.values = dict(zip((*jaxpr.constvars, *jaxpr.invars), arguments, strict=True))
        self._makers = {v: (n, k) for n, each in enumerate(self.eqns) for k, v in enumerate(each.outvars)}

    def array(self, atom: Any) -> Any:
        value = self._value(atom)
        return value.stack.row(value.number) if isinstance(value, _Row) else value

    def maker(self, atom: Any) -> tuple[int, int]:
        """Returns the number of the equation that makes it, or -1, and its place among that one's results."""
        return (-1, 0) if isinstance(atom, core.Literal) else self._makers.get(atom, (-1, 0))

    def apply(self, equation: Any) -> None:
        name, operands, results = equation.primitive.name, equation.invars, equation.outvars
        axis = equation.params.get("axis", equation.params.get("dimension"))
        many: Any = (
            results if name in ("unstack", "split") else operands if name in ("stack", "concatenate") else ()
        )
        if len(many) <= _FEW or any(e.aval != many[0].aval or any(e.aval.sharding.spec) for e in many):
            made = applied(equation, list(map(self.array, operands)))
            self.values.update(zip(results, made, strict=True))
            return
        with jaxprs.placed_at(equation.source_info, equation):
            if many is results:
                shape = operands[0].aval.shape
                rest = many[0].aval.shape[axis:]
                whole = jnp.reshape(self.array(operands[0]), (*shape[:axis], len(many), *rest))
                self.set_rows(results, jnp.moveaxis(whole, axis, 0))
            else:
                whole = jnp.moveaxis(self.stacked(operands), 0, axis)
                self.values[results[0]] = whole.reshape(results[0].aval.shape)

    def stacked(self, atoms: Sequence[Any]) -> Any:
        """Returns the values as one array. Those that are parts of an array already are cut out together."""
        if all(isinstance(each, core.Literal) for each in atoms):
            return np.array([each.val for each in atoms], atoms[0].aval.dtype)
        pieces = []
        for _, group in itertools.groupby(
            zip(atoms, map(self._as_part, atoms), strict=True), lambda e: id(e[1][0])
        ):
            members, parts = zip(*group, strict=True)
            whole, _, sizes = parts[0]
            is_even = whole is not None and all(each[2] == sizes for each in parts)
            rows = stacked_slices(whole, np.array([each[1] for each in parts]), sizes) if is_even else None
            if rows is None:
                rows = jnp.stack(list(map(self.array, members)))
            pieces.append(rows.reshape(len(members), *atoms[0].aval.shape))
        return jnp.concatenate(pieces)

    def set_rows(self, variables: Sequence[Any], array: Any) -> None:
        stack = _Stack(array)
        self.values.update((each, _Row(stack, number)) for number, each in enumerate(variables))

    def _as_part(self, atom: Any) -> tuple[Any, Sequence[int], Sequence[int]]:
        """Returns the array that a value is a slice of, or None, and the slice's start and sizes."""
        if isinstance(value := self._value(atom), _Row):
            return value.stack.array, [value.number] + [0] * atom.aval.ndim, (1, *atom.aval.shape)
        equation = self.eqns[number] if (number := self.maker(atom)[0]) >= 0 else None
        if equation and equation.primitive.name == "squeeze":
            return self._as_part(equation.invars[0])
        if equation and equation.primitive.name == "slice" and set(equation.params["strides"] or [1]) == {1}:
            whole = self._value(equation.invars[0])
            return (
                whole if isinstance(whole, jax.Array) else None,
                equation.params["start_indices"],
                atom.aval.shape,
            )
        return None, (), ()

    def _value(self, atom: Any) -> Any:
        """Returns None for one that only the body of a scan has."""
        return atom.val if isinstance(atom, core.Literal) else self.values.get(atom)


def evaluated(closed: Any, arguments: Sequence[Any]) -> list[Any]:
    jaxpr, constants = jaxprs.opened(closed)
    evaluation = Evaluation(jaxpr, [*constants, *arguments])
    for equation in jaxpr.eqns:
        evaluation.apply(equation)
    return list(map(evaluation.array, jaxpr.outvars))
