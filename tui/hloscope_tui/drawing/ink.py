"""Turns the roles of a span into a style.

A role is an attribute (`bold`), a colour (`matmul`, `added`, `faint`), a row's tint (`on-added`), or a
stronger one for a few characters (`mark-added`).
"""

import functools
from collections.abc import Mapping
from typing import Literal

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from hloscope.views.palette import BACKGROUND, KINDS, STATUSES, Colour, Theme, tint
from hloscope_tui.drawing.spans import Span, Spans, fit

Look = Theme | Literal["plain"]
"""`plain` has no colour at all, as `NO_COLOR` asks."""

COLOURS: Mapping[str, Colour] = {
    **dict(KINDS.items()),
    **dict(STATUSES.items()),
    "text": KINDS["other"],
    "faint": KINDS["input"],
    "accent": KINDS["elementwise"],
    "warning": KINDS["matmul"],
    "good": KINDS["reduce"],
    "rule": tint(KINDS["input"], 0.5),
    "soft": tint(KINDS["other"], 0.75),
}
_CURSORS = {"cursor": tint(COLOURS["accent"], 0.26), "resting": tint(COLOURS["faint"], 0.22)}
_PLAIN = {
    "bold": "bold",
    "italic": "italic",
    "underline": "underline",
    "faint": "dim",
    "rule": "dim",
    "cursor": "reverse",
    "mark": "bold underline",
}


def paint(spans: Spans, width: int, look: Look, base: str = "", edge: Span | None = None) -> Strip:
    """`base` has roles for the whole row. `edge` is one more cell, after it."""
    segments = [Segment(text, _style(roles, base, look)) for text, roles in fit(spans, width)]
    if edge:
        return Strip([*segments, Segment(edge[0], _style(edge[1], "", look))], width + 1)
    return Strip(segments, width)


@functools.lru_cache(maxsize=16)
def blank(width: int, look: Look, edge: Span) -> Strip:
    return paint((), width, look, edge=edge)


@functools.cache
def _style(roles: str, base: str, look: Look) -> Style:
    words = f"{base} {roles}".split()
    if look == "plain":
        return Style.parse(
            " ".join(_PLAIN.get(word.partition("-")[0], "") for word in words).strip() or "none"
        )
    colour, behind, cursor, mark = COLOURS["text"], BACKGROUND, None, None
    for word in words:
        how, _, name = word.partition("-")
        if how == "on":
            behind = tint(COLOURS[name], 0.12)
        elif how == "mark":
            mark, colour = tint(COLOURS[name], 0.38), COLOURS["text"]
        elif word in _CURSORS:
            cursor = _CURSORS[word]
        elif word not in ("bold", "italic", "underline"):
            colour = COLOURS[word]
    return Style(
        color=colour.on(look),
        bgcolor=(mark or cursor or behind).on(look),
        bold="bold" in words or mark is not None,
        italic="italic" in words,
        underline="underline" in words,
    )
