"""Converts HLO between text and a serialized `HloModuleProto`, with XLA's own parser and printer."""

from collections.abc import Callable

import jax

from hloscope._compat.private import relying_on


def parse(text: str) -> bytes:
    """Returns the proto of a module's text. Raises `JaxRuntimeError` for text that XLA cannot parse."""
    with relying_on(
        "jaxlib._hlo.hlo_module_from_text", to="hand HLO text to XLA", expected=jax.errors.JaxRuntimeError
    ):
        from jaxlib._hlo import hlo_module_from_text

        return bytes(hlo_module_from_text(text).as_serialized_hlo_module_proto())


def text_of(proto: bytes) -> str:
    """Returns the text of a module with all its constants. The parser would make up those left out."""
    with relying_on("jaxlib._hlo.HloPrintOptions", to="read the HLO inside XLA's pipeline"):
        from jaxlib._hlo import HloModule, HloPrintOptions

        options = HloPrintOptions()
        options.print_large_constants = True
        return str(HloModule.from_serialized_hlo_module_proto(proto).to_string(options=options))


def name_reader() -> Callable[[bytes], str]:
    """Returns a function that reads a module's name, and has been seen to work.

    It runs inside XLA's hook, where an error would also end the compilations of the user's other threads.
    """
    with relying_on("jaxlib._hlo.HloModule", to="reach the HLO inside XLA's pipeline"):
        from jaxlib._hlo import HloModule

        def name_of(proto: bytes) -> str:
            return str(HloModule.from_serialized_hlo_module_proto(proto).name)

        name_of(parse("HloModule empty\nENTRY main { ROOT result = () tuple() }"))
        return name_of
