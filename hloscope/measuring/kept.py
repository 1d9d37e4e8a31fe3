"""Keeps one call of a script's function, so that it can be made again after the script has ended."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from hloscope._compat.calls import Call
from hloscope.measuring import arrays

_SETTINGS = ("enable_x64", "default_matmul_precision", "default_device")
"""Those that change a program, and that a script may have set only for a block."""


@dataclass(frozen=True, slots=True)
class KeptCall:
    number: int
    jitted: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    mesh: Any
    values: Mapping[str, Any]

    @contextlib.contextmanager
    def settings(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for name, value in self.values.items():
                stack.enter_context(getattr(jax, name)(value))
            if not self.mesh.empty:
                stack.enter_context(jax.set_mesh(self.mesh))
            yield


def keep(call: Call, number: int) -> KeptCall | None:
    """Copies the arrays of a call that is about to run. Returns None if they fail, or have no room."""
    static = call.static

    def copied(key: int | str, value: Any) -> Any:
        return value if key in static else jax.tree.map(arrays.copy, value)

    try:
        with jax.transfer_guard("allow"):
            args = tuple(copied(*each) for each in enumerate(call.args))
            kwargs = {name: copied(name, value) for name, value in call.kwargs.items()}
    except (MemoryError, jax.errors.JaxRuntimeError):
        return None
    if not arrays.wait_for(jax.tree.leaves((args, kwargs))):
        return None
    values = {name: getattr(jax.config, f"jax_{name}") for name in _SETTINGS}
    return KeptCall(number, call.jitted(), args, kwargs, jax.sharding.get_mesh(), values)
