"""Breaks the lines that a patch has made too long, as the usual formatters do."""

import ast
import itertools
import tokenize
from collections.abc import Iterator

from hloscope.patching.files import PythonFile, parse, tokens

_OPERATORS = ({"+", "-"}, {"*", "/", "@"})


def wrapped(file: PythonFile, style: PythonFile) -> PythonFile:
    """Returns the file with each of its long lines broken up, but for those that `style` has too."""
    lines, meaning, old = file.text.split("\n"), ast.dump(file.tree), set(style.text.split("\n"))
    for number, line in enumerate(lines):
        if line not in old and len(plain := line.removesuffix("\r")) > style.width:
            lines[number] = (line[len(plain) :] + "\n").join(_broken(plain, style)) + line[len(plain) :]
            try:
                is_same = ast.dump(parse("\n".join(lines))) == meaning
            except SyntaxError:
                is_same = False
            if not is_same:  # It was a part of a string, or of a statement that began above.
                lines[number] = line
    return PythonFile(file.name, "\n".join(lines))


def _broken(line: str, style: PythonFile, *, is_in_brackets: bool = False) -> list[str]:
    indent = line[: len(line) - len(line.lstrip())]
    words = list(_words(line))
    length = max((each.end[1] for _, each in words), default=0)  # A comment may run over.
    if length <= style.width:
        return [line]
    outer = [each for depth, each in words if not depth]
    if is_in_brackets and (parts := _cut(line, outer))[1:]:
        return [each for part in parts for each in _broken(indent + part, style, is_in_brackets=True)]
    pairs = [(a, b) for a, b in itertools.pairwise(outer) if a.string in "([{" and b.string in ")]}"]
    opening, closing = max(pairs, key=lambda pair: pair[1].start[1] - pair[0].end[1], default=(None, None))
    spans = [(opening.end[1], closing.start[1])] if opening and closing else []
    if spans and max(spans[0][0], len(indent) + length - spans[0][1]) <= style.width:
        head, middle, tail = line[: spans[0][0]], line[slice(*spans[0])], line[spans[0][1] :]
    elif not is_in_brackets and (sign := next((e for e in outer if e.string in ("=", "return")), None)):
        head, middle, tail = f"{line[: sign.end[1]]} (", line[sign.end[1] : length], f"){line[length:]}"
    else:
        return [line]
    inner = _broken(indent + style.indent + middle.strip(), style, is_in_brackets=True)
    if any(each.endswith(",") and not each[len(indent + style.indent)].isspace() for each in inner[:-1]):
        inner[-1] = inner[-1].removesuffix(",") + ","
    return [head, *inner, indent + tail]


def _cut(line: str, outer: list[tokenize.TokenInfo]) -> list[str]:
    """Cuts what stands between brackets after its commas, or else before its loosest operators."""
    cuts = [each.start[1] for each in outer if each.string in ("for", "if", "else")]
    is_parameter = itertools.accumulate((each.string == "lambda") - (each.string == ":") for each in outer)
    commas = [
        e.end[1] for e, skip in zip(outer[:-1], is_parameter, strict=False) if e.string == "," and skip < 1
    ]
    cuts = cuts if any(each.string == "for" for each in outer) else commas or cuts
    for operators in _OPERATORS:
        cuts = cuts or [e.start[1] for e in outer[1:] if e.string in operators and line[e.end[1]] == " "]
    return [line[start:end].strip() for start, end in itertools.pairwise([0, *cuts, len(line)])]


def _words(line: str) -> Iterator[tuple[int, tokenize.TokenInfo]]:
    """Yields the tokens of a line, each with the number of brackets around it."""
    depth = 0
    for each in tokens(line):
        if each.string.strip() and each.type != tokenize.COMMENT:
            is_operator = each.type == tokenize.OP
            depth -= is_operator and each.string in ")]}"
            yield depth, each
            depth += is_operator and each.string in "([{"
