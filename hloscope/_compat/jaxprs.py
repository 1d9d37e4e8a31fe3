"""Reads the equations of a jaxpr, and binds them again."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax

from hloscope._compat.private import relying_on

_PURPOSE = "recompute or chunk a program"


def opened(jaxpr: Any) -> tuple[Any, Sequence[Any]]:
    """Returns the open form of a jaxpr that may be closed, and the values of its `constvars`."""
    return (jaxpr.jaxpr, jaxpr.consts) if hasattr(jaxpr, "consts") else (jaxpr, ())


def scan_counts(equation: Any) -> tuple[int, int]:
    """Returns how many of a scan's operands are constants, and how many of the next ones it carries."""
    with relying_on("the parameters of scan", to=_PURPOSE):
        if "num_consts" in equation.params:
            return equation.params["num_consts"], equation.params["num_carry"]
        constants, carried, _ = map(list, equation.params["ft_in"].update(equation.invars).unpack())
        return len(constants), len(carried)


@contextlib.contextmanager
def placed_at(origin: Any, equation: Any) -> Iterator[None]:
    """Gives the ops that are traced in here a line and a name stack, and the settings of an equation."""
    with contextlib.ExitStack() as stack:
        with relying_on("jax.extend.source_info_util.user_context", to=_PURPOSE):
            from jax.extend.source_info_util import current_name_stack, user_context

            stack.enter_context(
                user_context(origin.traceback, name_stack=current_name_stack() + origin.name_stack)
            )
            stack.enter_context(equation.ctx.manager)
        yield


def bind(equation: Any, operands: Sequence[Any], params: Mapping[str, Any]) -> Sequence[Any]:
    """Applies an equation's primitive to other operands, with other parameters."""
    primitive = equation.primitive
    with relying_on("jax.extend.core.Primitive.get_bind_params", to=_PURPOSE):
        keywords = dict(primitive.get_bind_params(dict(params)))
    results = primitive.bind(*operands, **keywords)
    return results if primitive.multiple_results else [results]


def zeros_of(aval: Any, shape: Sequence[int], dtype: Any) -> jax.Array:
    """Returns zeros that are sharded as `aval` is, and that vary over the same manual axes."""
    if jax.numpy.issubdtype(dtype, jax.dtypes.prng_key):  # As a tangent, a key has another type.
        return jax.numpy.zeros(shape, dtype)
    with relying_on("jax.interpreters.ad.zeros_like_aval", to=_PURPOSE):
        from jax.interpreters.ad import zeros_like_aval

        return zeros_like_aval(aval.update(shape=tuple(shape), dtype=dtype, weak_type=False))


def threefry(key: Any, counts: jax.Array) -> Sequence[jax.Array]:
    """Returns the two words that a Threefry key gives for each count."""
    words = jax.random.key_data(key)
    with relying_on("jax.extend.random.threefry2x32_p", to=_PURPOSE):
        from jax.extend.random import threefry2x32_p

        return threefry2x32_p.bind(words[0], words[1], jax.numpy.zeros_like(counts), counts)  # type: ignore[no-any-return]
