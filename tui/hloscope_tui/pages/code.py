"""The LLVM IR or PTX of a kernel."""

from hloscope_tui.drawing.spans import Spans
from hloscope_tui.model.place import Selection
from hloscope_tui.pages.page import Page
from hloscope_tui.pages.tree import note_page

_NONE = (
    "Select a kernel of the compiled module to see its LLVM IR or PTX. The dump must have its file, which "
    "from jax 0.11 takes --xla_dump_emitter_re='llvm|ptx'."
)


class CodePage(Page):
    def __init__(self, title: Spans, lines: list[tuple[str, str]]) -> None:
        self.title, self._lines = title, lines

    def __len__(self) -> int:
        return len(self._lines)

    def row(self, index: int, shift: int) -> Spans:
        text, role = self._lines[index]
        return [(text[shift:], role)]


def code_page(selection: Selection | None) -> Page:
    if selection is None:
        return note_page([("Code", "bold")], _NONE)
    spot, name = selection
    kernel = spot.module.fusion_of(name) or spot.module.instructions[name]
    lines: list[tuple[str, str]] = []
    for listing in spot.compilation.study.performance.facts(kernel.name, spot.snapshot).code:
        body = listing.text.expandtabs(4).split("\n")
        lines.append((listing.title, "bold accent"))
        lines += [(line, "faint" if line.lstrip().startswith((";", "//")) else "") for line in body]
    title = [(f"{kernel.name} › ", "soft"), ("Code", "bold")]
    return CodePage(title, lines) if lines else note_page(title, _NONE)
