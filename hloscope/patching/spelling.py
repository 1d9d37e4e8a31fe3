"""Turns `Code` into text with a file's own aliases, quotes and indentation, and adds what that text needs."""

import ast
import inspect
import itertools
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

from hloscope.ir.cells import cell_label
from hloscope.lending import codes_in
from hloscope.patching.code import Code, Kept
from hloscope.patching.files import PythonFile, Span, parse
from hloscope.patching.scopes import scopes_of

_MODULES = {
    "jnp": "jax.numpy",
    "lax": "jax.lax",
    "jax": "jax",
    "np": "numpy",
    "nn": "flax.linen",
    "functools": "functools",
    "math": "math",
}
_REFERENCE = re.compile(rf"(?<![\w.`])({'|'.join(_MODULES)})((?:\.\w+)+)")
_STRING = re.compile(r"""(?<!")"([^"'\n]*)"(?!")""")


class Speller:
    def __init__(self, file: PythonFile, style: PythonFile, namespace: Mapping[str, Any]) -> None:
        """`style` is the file before any edit, and `namespace` holds its globals."""
        self._file, self._style = file, style
        self._taken = file.names | namespace.keys()
        self._aliases = aliases_in(file, namespace)
        self._imports: list[str] = []
        self._names: dict[FunctionType, str] = {}
        self._helpers: list[str] = []
        self.variables: dict[ast.AST | Code, str] = {}
        """The user's expressions and the parts of ours that have been given a name."""

    def new_name(self, wanted: str) -> str:
        """Returns a name for the module, which no scope of the file has."""
        self._taken.add(name := _first_free(wanted, self._taken))
        return name

    def new_variable(self, wanted: str, at: ast.AST) -> str:
        """Returns a name for a variable, which the function around a node does not have."""
        self._taken.add(name := _first_free(wanted, {*self._file.names_around(at), *self.variables.values()}))
        return name

    def text(self, code: Code) -> str:
        if name := self.variables.get(code.whole.node if code.whole else code):
            return name
        texts = list(map(self._piece, code.pieces))
        holes = [number for number, each in enumerate(code.pieces) if isinstance(each, Code)]
        safe = [f"({text})" if number in holes else text for number, text in enumerate(texts)]
        meaning = _meaning("".join(safe))
        for number in holes:
            if _meaning("".join(plainer := [*safe[:number], texts[number], *safe[number + 1 :]])) == meaning:
                safe = plainer
        return "".join(safe)

    def additions(self, before: ast.stmt) -> Iterator[tuple[Span, str]]:
        """Yields the imports that the text needs, and its helpers, to go before a statement of the module."""
        for statement in sorted(self._imports, key=_order):
            at, text = self._place_of(statement, before)
            yield (at, at), text
        if self._helpers:
            at = self._file.with_comments(before)
            above = self._file.text[:at].replace("\r", "")
            lacking = 3 - (len(above) - len(above.rstrip("\n"))) if above else 0
            yield (at, at), "\n" * lacking + "".join(f"{each}\n\n" for each in self._helpers)

    def _piece(self, piece: "str | Kept | Code | FunctionType") -> str:
        match piece:
            case str():
                return self._ours(piece)
            case Kept(expr, span):
                return expr.file.text[slice(*span)].replace("\r\n", "\n")
            case Code():
                return self.text(piece)
        return self._helper(piece)

    def _ours(self, text: str) -> str:
        text = _REFERENCE.sub(lambda found: self._reference(*found.groups()), text)
        return _STRING.sub(rf"{self._style.quote}\1{self._style.quote}", text)

    def _reference(self, usual: str, attributes: str) -> str:
        module = _MODULES[usual]
        path = module + attributes
        known = [(name, full) for name, full in self._aliases.items() if f"{path}.".startswith(f"{full}.")]
        if usual == "jnp" and not re.search(r"\.numpy\.", self._file.text):  # Few write `jax.numpy.sum`.
            known = [(name, full) for name, full in known if full != "jax"]
        if not known:
            name = self.new_name(usual)
            plain = "from jax import lax" if usual == "lax" else f"import {module}"
            self._imports.append(plain if name == plain.rpartition(" ")[2] else f"{plain} as {name}")
            self._aliases[name] = module
            known = [(name, module)]
        name, full = max(known, key=lambda each: len(each[1]))
        return name + path.removeprefix(full)

    def _helper(self, function: FunctionType) -> str:
        if function not in self._names:
            text = _without_annotations(inspect.getsource(function))
            for word in dict.fromkeys(re.findall(r"(?<![\w.])[a-z_]\w+", text)):
                other = function.__globals__.get(word)
                is_called = any(word in each.co_names for each in codes_in(function.__code__))
                if isinstance(other, FunctionType) and other is not function and is_called:
                    text = re.sub(rf"(?<![\w.]){word}\b", self._helper(other), text)
            name, own = "_" + function.__name__.lstrip("_"), rf"(?<![\w.]){function.__name__}\b"
            text = re.sub(r"(?m)^(    )+", lambda m: self._style.indent * (len(m[0]) // 4), self._ours(text))
            if not self._is_defined(re.sub(own, name, text)):
                text = re.sub(own, name := self.new_name(name), text)
                self._helpers.append(text)
            self._names[function] = name
        return self._names[function]

    def _is_defined(self, helper: str) -> bool:
        return ast.dump(parse(helper).body[0]) in map(ast.dump, self._file.tree.body)

    def _place_of(self, statement: str, before: ast.stmt) -> tuple[int, str]:
        """An import goes among those of its kind, and so after any setting that has to come before jax."""
        file, body = self._file, self._file.tree.body
        runs = [
            list(run)
            for is_import, run in itertools.groupby(body[: body.index(before)], _is_import)
            if is_import
        ]
        if not runs:
            first = body[ast.get_docstring(file.tree) is not None]
            is_last = statement == max(self._imports, key=_order)
            return file.with_comments(first), f"{statement}\n" + "\n\n" * is_last
        run = next((each for each in runs if any("jax" in ast.unparse(one) for one in each)), runs[-1])
        ours = _order(statement)
        if later := [each for each in run if _order(ast.unparse(each)) > ours]:
            earlier = run[: run.index(later[0])]
            if earlier and _order(ast.unparse(earlier[-1]))[0] == ours[0]:
                return file.whole_lines(earlier[-1])[1], f"{statement}\n"
            is_apart = _order(ast.unparse(later[0]))[0] != ours[0]
            return file.whole_lines(later[0])[0], f"{statement}\n" + "\n" * is_apart
        is_apart = _order(ast.unparse(run[-1]))[0] != ours[0]
        return file.whole_lines(run[-1])[1], "\n" * is_apart + f"{statement}\n"


def aliases_in(file: PythonFile, namespace: Mapping[str, Any]) -> dict[str, str]:
    """Returns what each imported name that no variable hides stands for: `jax.numpy` for `jnp`."""
    aliases: dict[str, str] = {}
    if cell_label(file.name):  # Its imports are mostly in another cell.
        modules = ((name, each) for name, each in namespace.items() if isinstance(each, ModuleType))
        aliases = {name: each.__name__ for name, each in modules if not name.startswith("_")}
    for node, parent in file.parents.items():
        if isinstance(node, ast.alias) and scopes_of(file).scope_of(node) is file.tree:
            top = node.name.partition(".")[0]
            if isinstance(parent, ast.ImportFrom):
                aliases[node.asname or node.name] = f"{'.' * parent.level}{parent.module}.{node.name}"
            else:
                aliases[node.asname or top] = node.name if node.asname else top
    hidden = {each.arg for each in file.parents if isinstance(each, ast.arg)}
    hidden |= {e.id for e in file.parents if isinstance(e, ast.Name) and not isinstance(e.ctx, ast.Load)}
    return {name: full for name, full in aliases.items() if name not in hidden}


def _first_free(wanted: str, taken: Collection[str]) -> str:
    names = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
    return next(each for each in names if each not in taken)


def _is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _order(statement: str) -> tuple[int, bool, str]:
    """The usual order of imports: by group, then `import` before `from`, then by name."""
    keyword, module = statement.split()[:2]
    top = module.partition(".")[0].rstrip(",")
    group = 0 if top == "__future__" else 1 if top in sys.stdlib_module_names else 2 if top else 3
    return group, keyword == "from", module


def _meaning(text: str) -> str | None:
    for whole in (f"({text})", text):
        try:
            return ast.dump(parse(whole))
        except SyntaxError:
            continue
    return None


def _without_annotations(source: str) -> str:
    """A helper's annotations would need imports of their own."""
    file = PythonFile("", source)
    headers = [each for each in ast.walk(file.tree) if isinstance(each, ast.FunctionDef)]
    for each in sorted(headers, key=file.span, reverse=True):
        assert each.returns is not None
        start, end = file.span(each)[0], file.span(each.returns)[1]
        for argument in (one for one in ast.walk(each.args) if isinstance(one, ast.arg)):
            argument.annotation = None
        parameters = ast.unparse(each.args).replace("'", '"')
        source = f"{source[:start]}def {each.name}({parameters}){source[end:]}"
    return re.sub(r"  # type: ignore.*", "", source)
