"""The function that recomputing and chunking make of another."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero
from jax.extend import core

from hloscope.changes.change import Function
from hloscope.changes.remat import Remat
from hloscope.lowering.accumulating import Accumulating
from hloscope.lowering.primitive import NoMatchWarning
from hloscope.lowering.tracing import trace
from hloscope.remat.reading import Reader
from hloscope.remat.running import run


class Fitted(Accumulating[Remat]):
    """Makes all its changes to one graph, which is then the very graph that a search has weighed."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        traced, reader = trace(self._function, args, kwargs), Reader()
        graph = start = reader.read(traced.jaxpr)
        for change in self._changes:
            graph, before = change.change_graph(graph), graph
            if graph is before and change.must_match:
                name = getattr(self._function, "__name__", "the function")
                warnings.warn(f"{change!r} finds nothing to change in {name}.", NoMatchWarning, stacklevel=1)
        plain = core.jaxpr_as_fun(traced.jaxpr)

        def changed(*operands: Any) -> Sequence[Any]:
            return run(graph, operands)

        call: Callable[..., Sequence[Any]] = changed
        if graph is start and all(each.must_match for each in self._changes):
            call = plain
        elif reader.has_custom_derivatives and not any(isinstance(e, jax.Ref) for e in traced.operands):
            call = _with_derivative_of(plain, changed)
        return traced.out_tree.unflatten(call(*traced.operands))


def _with_derivative_of(plain: Function, changed: Function) -> Function:
    """The graph has lost the rules of `custom_jvp` and `custom_vjp`, so a derivative is the original's."""

    def derivative(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        moving = [
            n
            for n, e in enumerate(tangents)
            if not isinstance(e, SymbolicZero) and e.dtype != jax.dtypes.float0
        ]

        def partly(*values: Any) -> Any:
            given = dict(zip(moving, values, strict=True))
            return plain(*(given.get(number, each) for number, each in enumerate(primals)))

        return jax.jvp(partly, [primals[n] for n in moving], [tangents[n] for n in moving])

    call = jax.custom_jvp(changed)
    call.defjvp(derivative, symbolic_zeros=True)
    return call
