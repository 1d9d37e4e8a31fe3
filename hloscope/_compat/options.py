"""Tells which options this XLA takes. No API of jax lists them."""

import contextlib
import functools
import mmap
import re
from pathlib import Path
from typing import Any

import jax

from hloscope._compat.compiling import compile_afresh
from hloscope._compat.private import relying_on
from hloscope.errors import IncompatibleJax

_NO_SUCH_OPTION = "hloscope_end_of_options"
_DESCRIPTOR = b"\n\rxla/xla.proto\x12\x03xla"
_DESCRIPTOR_SIZE = 1 << 17
_FIELD = re.compile(rb"\n[\x04-\x7f](xla_[a-z0-9_]+)\x18")


def objection_to(name: str, value: Any) -> str:
    """Returns XLA's reason to refuse the option, or "" if it takes it.

    XLA reads its options in order before it compiles. An unknown one after this one ends the compilation
    there, before a harmful option can crash the process.
    """
    try:
        compile_afresh(jax.jit(lambda: None).lower(), {name: value, _NO_SUCH_OPTION: True})
    except (jax.errors.JaxRuntimeError, TypeError, ValueError) as error:  # JAX reads a few options itself.
        return "" if _NO_SUCH_OPTION in str(error) else str(error)
    return ""


@functools.cache
def option_names() -> frozenset[str]:
    """Returns the names in the descriptor of xla.proto, which is inside jaxlib's binary.

    The scan may find none, so use them only to suggest a spelling. `objection_to` says what XLA takes.
    """
    names: set[str] = set()
    with contextlib.suppress(IncompatibleJax), relying_on("jaxlib.__path__", to="list XLA's options"):
        import jaxlib

        for library in Path(jaxlib.__path__[0]).glob("*jax_common*"):
            with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                if (start := content.find(_DESCRIPTOR)) >= 0:
                    names.update(map(bytes.decode, _FIELD.findall(content[start : start + _DESCRIPTOR_SIZE])))
    return frozenset(names)
