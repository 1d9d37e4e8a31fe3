"""Applies a graph to arrays, in ordinary JAX, which can then be compiled, differentiated or mapped."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from hloscope._compat import jaxprs
from hloscope.remat.axes import bits_at
from hloscope.remat.graph import Axis, Graph, Loop, Op, Role, Value, can_anchor

Resize = Callable[[int], int]
"""Gives the length that a dimension is to have, in a smaller copy of a program."""

_COMBINE: Mapping[str, Callable[[Any, Any], Any]] = {
    "add": jnp.add,
    "mul": jnp.multiply,
    "max": jnp.maximum,
    "min": jnp.minimum,
    "and": jnp.bitwise_and,
    "or": jnp.bitwise_or,
}


def run(graph: Graph, arguments: Sequence[Any], resize: Resize = int) -> list[Any]:
    return _Runner(resize).run(graph, arguments)


class _Chunk(NamedTuple):
    """Where a loop is: at `size` of the `units` equal parts of its axis, from `start` on."""

    units: int
    size: int
    start: Any


@dataclass(frozen=True, slots=True)
class _Runner:
    resize: Resize
    chunks: Mapping[Axis, _Chunk] = field(default_factory=dict)

    def run(self, graph: Graph, arguments: Sequence[Any]) -> list[Any]:
        arrays = dict(zip(graph.inputs, arguments, strict=True))
        readiness: dict[Value, Any] = {}
        written: dict[Value, int] = {}
        last_loop: Value | None = None
        results: Sequence[Any]

        def once_known(value: Value) -> Any:
            if value not in readiness:
                readiness[value] = _once_known(arrays[value])
            return readiness[value]

        def array_of(value: Value) -> Any:
            if value.constant is None:
                return arrays[value]
            shape = self._shape(value)
            return value.constant if shape == value.shape else value.constant[tuple(map(slice, shape))]

        for op in graph.ops:
            operands = list(map(array_of, op.inputs))
            with jaxprs.placed_at(op.origin, op.equation):
                if op.after is not None and op.after in arrays and op.after not in op.inputs and operands:
                    sizes = [each.bytes or math.inf for each in op.inputs]
                    smallest = sizes.index(min(sizes))
                    operands[smallest] = _tied(operands[smallest], once_known(op.after))
                if op.loop and isinstance(op.loop.trips, Axis):
                    # XLA would fill the results of all loops when the program starts, if they did not wait.
                    newest = max(written.keys() & op.inputs, key=written.__getitem__, default=None)
                    waits = [once_known(each) for each in (newest, last_loop) if each is not None]
                    results = self._chunks(
                        op, op.loop, operands, functools.reduce(jnp.logical_and, waits) if waits else None
                    )
                else:
                    results = self._apply(op, operands)
            arrays.update(zip(op.outputs, results, strict=True))
            for value in (each for each in op.outputs if can_anchor(op, each) and _can_wait_for(each.aval)):
                written[value], last_loop = len(written), value if op.loop else last_loop
        return list(map(array_of, graph.outputs))

    def _apply(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if op.loop:
            return self._scan(op, op.loop, operands)
        if op.name == "cond" and op.bodies:
            branches = [lambda *given, body=body: self.run(body, given) for body in op.bodies]
            return lax.switch(operands[0], branches, *operands[1:])  # type: ignore[no-any-return]
        if op.bodies:
            first = op.params["cond_nconsts"]
            last = first + op.params["body_nconsts"]
            return lax.while_loop(
                lambda state: self.run(op.bodies[0], [*operands[:first], *state])[0],
                lambda state: self.run(op.bodies[1], [*operands[first:last], *state]),
                operands[last:],
            )
        if self.resize is int and not self.chunks:
            return jaxprs.bind(op.equation, operands, op.params)
        results = self._primitive(op, operands)
        for value, result in zip(op.outputs, results, strict=True):
            if getattr(result, "shape", ()) != self._shape(value):
                raise TypeError(f"{op.name} gives the shape {result.shape}, and not {self._shape(value)}")
        return results

    def _primitive(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        """Applies an op to chunks, or to smaller arrays. Some ops spell out shapes, and some count."""
        result = op.outputs[0] if op.outputs else None
        if result and op.name == "random_bits" and any(result.cuts[len(op.inputs[0].shape) :]):
            return [bits_at(operands[0], self._positions(result), op.params["bit_width"])]
        if result and op.name == "iota" and result.cuts[axis := op.params["dimension"]]:
            counts = lax.broadcasted_iota(np.int32, self._shape(result), axis) + self._offset(result, axis)
            return [counts.astype(result.aval.dtype)]
        for column, _ in op.counted:
            numbers = op.params["dimension_numbers"]
            indexed = numbers.start_index_map if op.name == "gather" else numbers.scatter_dims_to_operand_dims
            if op.inputs[0].cuts[indexed[column]]:
                shift = (np.arange(len(indexed)) == column) * self._offset(op.inputs[0], indexed[column])
                operands[1] -= lax.expand_dims(shift.astype(operands[1].dtype), range(operands[1].ndim - 1))
        if op.name == "conv_general_dilated":
            return [_with_channels_last(op, *operands)]
        return jaxprs.bind(op.equation, operands, {**op.params, **self._sizes(op)})

    def _sizes(self, op: Op) -> dict[str, Any]:
        """Returns the parameters of an op that depend on the shapes that it now has."""
        shapes = list(map(self._shape, op.outputs))
        match op.name:
            case "broadcast_in_dim" | "iota" | "empty":
                return {"shape": shapes[0]}
            case "random_bits":
                return {"shape": shapes[0][len(op.inputs[0].shape) :]}
            case "reshape":
                return {"new_sizes": shapes[0]}
            case "dynamic_slice":
                return {"slice_sizes": shapes[0]}
            case "split":
                return {"sizes": tuple(shape[op.params["axis"]] for shape in shapes)}
            case "slice":
                starts = tuple(map(self.resize, op.params["start_indices"]))
                parts = zip(starts, shapes[0], op.params["strides"] or [1] * len(starts), strict=True)
                limits = tuple(start + max((size - 1) * stride + 1, 0) for start, size, stride in parts)
                return {"start_indices": starts, "limit_indices": limits}
            case "pad":
                config = op.params["padding_config"]
                return {"padding_config": tuple((self.resize(a), self.resize(b), c) for a, b, c in config)}
            case "gather":
                sizes = zip(
                    op.params["slice_sizes"], op.inputs[0].aval.shape, self._shape(op.inputs[0]), strict=True
                )
                return {
                    "slice_sizes": tuple(
                        now if size == whole else self.resize(size) for size, whole, now in sizes
                    )
                }
        return {}

    def _scan(self, op: Op, loop: Loop, operands: list[Any]) -> list[Any]:
        def step(states: list[Any], rows: list[Any]) -> tuple[list[Any], list[Any]]:
            results = self.run(op.bodies[0], _merged(loop.takes, operands, state=states, row=rows))
            return _having("state", loop.gives, results), _having("row", loop.gives, results)

        assert isinstance(loop.trips, Value)
        given = (_having(role, loop.takes, operands) for role in ("state", "row"))
        states, rows = lax.scan(step, *given, self._shape(loop.trips)[0], loop.reverse, loop.unroll)  # type: ignore[call-arg, arg-type]
        return _merged(loop.gives, op.outputs, state=states, row=rows)

    def _chunks(self, op: Op, loop: Loop, operands: list[Any], ready: Any) -> list[Any]:
        """Runs the whole chunks as a scan, and a last, shorter one by itself."""
        axis, (body,) = loop.trips, op.bodies
        assert isinstance(axis, Axis)
        units = math.gcd(*(self._length(*each) for each in axis.extents))
        size = -(-units // axis.parts)
        trips, rest = divmod(units, size)

        def step(totals: list[Any], trip: Any, length: int = size) -> tuple[list[Any], list[Any]]:
            inner = _Runner(self.resize, {**self.chunks, axis: _Chunk(units, length, trip * size)})
            states, arguments = iter(_having("state", loop.gives, totals)), []
            for role, value, whole in zip(loop.takes, body.inputs, operands, strict=True):
                if role == "cut":
                    start, extent, dimension = inner._place(value, axis)
                    whole = lax.dynamic_slice_in_dim(
                        whole, start, extent, dimension, allow_negative_indices=False
                    )
                elif role == "row":
                    whole = lax.dynamic_index_in_dim(
                        whole, trip, keepdims=False, allow_negative_indices=False
                    )
                arguments.append(next(states) if role == "state" else whole)
            results, updated = inner.run(body, arguments), []
            for role, value, total, part in zip(loop.gives, body.outputs, totals, results, strict=True):
                if role == "cut":
                    start, _, dimension = inner._place(value, axis)
                    part = lax.dynamic_update_slice_in_dim(
                        total, part, start, dimension, allow_negative_indices=False
                    )
                elif role in _COMBINE:
                    part = _COMBINE[role](total, jnp.asarray(part, total.dtype))
                updated.append(None if role == "row" else part)
            return updated, _having("row", loop.gives, results)

        initial = [self._initial(*each, ready) for each in zip(loop.gives, op.outputs, strict=True)]
        totals = _merged(loop.gives, initial, state=_having("state", loop.takes, operands))
        if rest and loop.reverse:
            totals, last = step(totals, np.int32(trips), rest)
        # The checkpoint matters only to a later `grad`, which would otherwise save every chunk.
        each_trip = jax.checkpoint(step, prevent_cse=False) if op.is_pure else step
        totals, rows = lax.scan(each_trip, totals, jnp.arange(trips, dtype=np.int32), reverse=loop.reverse)
        if rest and not loop.reverse:
            totals, last = step(totals, np.int32(trips), rest)
        if rest:
            rows = [jnp.concatenate([most, end[None]]) for most, end in zip(rows, last, strict=True)]
        pairs = zip(loop.gives, totals, op.outputs, strict=True)
        totals = [
            total.astype(value.aval.dtype) if role in _COMBINE else total for role, total, value in pairs
        ]
        return _merged(loop.gives, totals, row=rows)

    def _initial(self, role: Role, value: Value, ready: Any) -> Any:
        if role in ("state", "row"):
            return None
        dtype = value.aval.dtype
        if role == "add" and jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4:
            dtype = np.dtype(np.float32)  # XLA sums in this type too.
        zeros = jaxprs.zeros_of(value.aval, self._shape(value), dtype)
        if jnp.issubdtype(dtype, jax.dtypes.extended):
            return zeros
        identity = _identity(role, dtype)
        return zeros + (
            identity if ready is None else jnp.where(ready, identity, np.asarray(not identity, dtype))
        )

    def _length(self, whole: int, axes: Sequence[Axis]) -> int:
        length = self.resize(whole)
        for axis in axes:
            length = length // self.chunks[axis].units * self.chunks[axis].size
        return length

    def _shape(self, value: Value) -> tuple[int, ...]:
        return tuple(map(self._length, getattr(value.aval, "shape", ()), value.cuts))

    def _place(self, value: Value, axis: Axis) -> tuple[Any, int, int]:
        """Returns where a chunk starts in what the loop over `axis` cuts, its length, and its dimension."""
        dimension = next(number for number, axes in enumerate(value.cuts) if axis in axes)
        outer, chunk = value.cuts[dimension][: value.cuts[dimension].index(axis)], self.chunks[axis]
        unit = self._length(value.aval.shape[dimension], outer) // chunk.units
        return chunk.start * unit, chunk.size * unit, dimension

    def _offset(self, value: Value, dimension: int) -> Any:
        return jnp.asarray(sum(self._place(value, axis)[0] for axis in value.cuts[dimension]), np.int32)

    def _positions(self, value: Value) -> Any:
        """Returns the place of each element of a chunk in the whole value, flattened."""
        shape, positions = self._shape(value), jnp.zeros((), np.uint32)
        for dimension, whole in enumerate(value.aval.shape):
            counts = lax.broadcasted_iota(np.int32, shape, dimension) + self._offset(value, dimension)
            positions = positions * np.uint32(self.resize(whole)) + counts.astype(np.uint32)
        return positions


def _with_channels_last(op: Op, image: Any, kernel: Any) -> Any:
    """Applies a convolution in the only layout that XLA's CPU back end runs quickly inside a loop."""
    if op.params.get("out_sharding") is not None:
        return jaxprs.bind(op.equation, [image, kernel], op.params)[0]
    (batch, feature, *places), (output, inner, *taps), result = op.params["dimension_numbers"]
    last = image.ndim - 1
    images, kernels = (0, last, *range(1, last)), (last, last - 1, *range(last - 1))
    operands = [image.transpose(batch, *places, feature), kernel.transpose(*taps, inner, output)]
    numbers = lax.ConvDimensionNumbers(images, kernels, images)
    (made,) = jaxprs.bind(op.equation, operands, {**op.params, "dimension_numbers": numbers})
    return made.transpose([images[result.index(axis)] for axis in range(image.ndim)])


def _having(role: str, roles: Sequence[Role], items: Sequence[Any]) -> list[Any]:
    return [item for each, item in zip(roles, items, strict=True) if each == role]


def _merged(roles: Sequence[Role], items: Sequence[Any], **by_role: Sequence[Any]) -> list[Any]:
    """Returns the items, with those of the named roles replaced in order."""
    supplies = {role: iter(each) for role, each in by_role.items()}
    return [
        next(supplies[role]) if role in supplies else item for role, item in zip(roles, items, strict=True)
    ]


def _identity(role: Role, dtype: Any) -> Any:
    if role in ("max", "min") and dtype != np.bool_:
        is_float = jnp.issubdtype(dtype, jnp.inexact)
        low, high = (-np.inf, np.inf) if is_float else (jnp.iinfo(dtype).min, jnp.iinfo(dtype).max)
        return np.asarray(low if role == "max" else high, dtype)
    return ~np.zeros((), dtype) if role == "and" else np.asarray(role in ("mul", "min"), dtype)


def _can_wait_for(aval: Any) -> bool:
    """JAX takes no single element from an axis that is sharded explicitly."""
    return not any(aval.sharding.spec)


def _once_known(array: Any) -> Any:
    """Returns True, in a way that XLA can find out only from the array.

    An optimization barrier would not do. Some versions of XLA drop it before they merge equal ops.
    """
    array = lax.stop_gradient(jnp.asarray(array))
    element = array[(0,) * array.ndim] if _can_wait_for(jax.typeof(array)) else array.max()
    return (element == element) | (element != element)


def _tied(array: Any, ready: Any) -> Any:
    """Returns the array as a new value, which XLA cannot have before `ready`, nor take for the old one."""
    if not isinstance(kind := jax.typeof(array), jax.core.ShapedArray) or kind.dtype == jax.dtypes.float0:
        return array
    if jnp.issubdtype(kind.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(
            _tied(jax.random.key_data(array), ready), impl=jax.random.key_impl(array)
        )
    return jnp.where(ready, array, jnp.zeros_like(array))
