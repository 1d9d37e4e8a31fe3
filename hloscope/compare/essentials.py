"""An instruction's shape and attributes without what is no difference: names, ids and spelling."""

import json
import re
from collections.abc import Mapping

from hloscope.ir.attributes import CALLING_KEYS, CONTROL_PREDECESSORS, names_in, parse_attributes
from hloscope.ir.brackets import STRING

_BOOKKEEPING = frozenset((CONTROL_PREDECESSORS, "origin", "statistics"))
_FILLER = re.compile(
    rf"({STRING})|/\*.*?\*/|\s++|(?<=[\s{{])metadata=\{{(?:[^{{}}\"]++|{STRING}|\{{[^{{}}]*\}})*+\}}"
)
_LAYOUT = re.compile(r"\{([\d,]*)\}")
_ROW_MAJOR = frozenset(",".join(map(str, reversed(range(rank)))) for rank in range(33))


def essential_text(text: str) -> str:
    """Without spaces, comments, or the metadata inside a sharding."""
    return _FILLER.sub(r"\1", text)


def essential_shape(text: str) -> str:
    """A row-major layout is the default, so it is the same whether it is printed or not."""
    return _LAYOUT.sub(lambda layout: "" if layout[1] in _ROW_MAJOR else layout[0], text.replace(" ", ""))


def essential_attributes(text: str) -> Mapping[str, str]:
    essentials = {}
    for key, value in sorted(parse_attributes(text).items()):
        if key in CALLING_KEYS:
            essentials[key] = f"{len(names_in(value))} called"
        elif key == "channel_id":
            essentials[key] = "an id"
        elif key == "backend_config":
            essentials[key] = essential_text(_with_sorted_keys(value))
        elif key not in _BOOKKEEPING:
            essentials[key] = essential_text(value)
    return essentials


def _with_sorted_keys(text: str) -> str:
    """XLA may print the same JSON object with its keys in another order. Other text is returned as it is."""
    try:
        return json.dumps(json.loads(text), sort_keys=True, ensure_ascii=False) if text[:1] == "{" else text
    except (ValueError, RecursionError):
        return text
