"""The path that JAX gives each op, such as `jit(f)/jvp(layers[0])/mlp/add`."""

import re

CALL_SCOPES = "closed_call|eval_jaxpr"
"""A pattern for the scope that JAX puts around the body of a `scan`. Its name depends on the version."""

_SEPARATOR = re.compile(r"/(?![^(]*\))")
_TAIL = re.compile(r";(?! )|\[\s*\w+=")
"""The names of ops that were merged into it, or the parameters that old versions print."""


def path_of(op_name: str) -> list[str]:
    """The last part is the primitive."""
    return _SEPARATOR.split(_TAIL.split(op_name, maxsplit=1)[0])
