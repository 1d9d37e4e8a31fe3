"""Reads what a `jax.stages.Lowered` knows but does not show, and gives it another module."""

import copy
from typing import Any

from jax.stages import Lowered

from hloscope._compat.private import relying_on


def module_name(lowered: Lowered) -> str:
    module: Any = lowered.compiler_ir()
    return str(module.operation.attributes["sym_name"].value)


def with_module(lowered: Any, module: Any) -> Lowered:
    """Returns a copy of `lowered` that holds other StableHLO of the same signature."""
    with relying_on("Lowered._lowering._hlo", to="compile changed StableHLO"):
        changed = _copy_with(lowered, _lowering=_copy_with(lowered._lowering, _hlo=module, _executable=None))
        if changed.compiler_ir() is not module:  # A trial would then compare the original with itself.
            raise ValueError("the lowering keeps its module somewhere else")
        return changed  # type: ignore[no-any-return]


def platform_of(lowered: Any) -> str:
    """Returns the platform that the program was lowered for: "cpu", "cuda" or "tpu", for example."""
    with relying_on("Lowered._lowering._platforms", to="tell which platform a changed program is for"):
        return str(lowered._lowering._platforms[0])


def own_options(lowered: Any) -> dict[str, Any]:
    """Returns the compiler options that were given to `jax.jit`."""
    with relying_on("Lowered._lowering._compiler_options_kvs", to="read a function's own compiler options"):
        return dict(lowered._lowering._compiler_options_kvs)


def has_host_effects(lowered: Any) -> bool:
    """Says whether the module is tied to this process, by callbacks or by tokens."""
    with relying_on("Lowered._lowering.compile_args", to="tell whether a program has callbacks"):
        details = lowered._lowering.compile_args
        return bool(details["host_callbacks"] or details["ordered_effects"])


def main_arguments(lowered: Any, leaves: list[Any]) -> list[Any]:
    """Returns what the module's `main` takes: the hoisted constants, then the leaves that it reads."""
    with relying_on("Lowered._lowering.const_args", to="call a module outside its own jit"):
        lowering = lowered._lowering
        kept = lowering.compile_args["kept_var_idx"]
        return [each for number, each in enumerate([*lowering.const_args, *leaves]) if number in kept]


def _copy_with(original: Any, **fields: Any) -> Any:
    changed = copy.copy(original)
    for name, value in fields.items():
        getattr(original, name)  # To set a field that JAX has renamed would do nothing, and raise nothing.
        setattr(changed, name, value)
    return changed
