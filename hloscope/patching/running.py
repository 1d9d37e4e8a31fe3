"""Runs new text in the place of the user's functions, without running the top level of any module."""

import ast
import contextlib
import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

from hloscope import lending
from hloscope._compat import compiling
from hloscope.ir.source import short_path
from hloscope.patching.files import PythonFile, Unwritable, parse
from hloscope.patching.scopes import FUNCTIONS

_RECORDER = "<the recorder>"
_fresh = itertools.count()

Identity = tuple[str, int, int]
"""A function's qualified name, how many in its file have that name, and which of them it is."""


class Recording:
    """The value of each expression of one file, each time that it was evaluated."""

    def __init__(self, file: PythonFile) -> None:
        self.file = file
        self.values: dict[ast.AST, list[tuple[int, Any]]] = defaultdict(list)
        """With the time of each, in order."""
        self._nodes = list(ast.walk(file.tree))

    def see(self, number: int, value: Any) -> Any:
        seen = value
        if hasattr(type(value), "__jax_array__"):  # A variable of NNX or Keras stands for its array.
            with contextlib.suppress(Exception):
                seen = value.__jax_array__()
        self.values[self._nodes[number]].append((next(_fresh), seen))
        return value


class LiveCode:
    """The functions of some files that exist in this process."""

    def __init__(self, files: Mapping[str, PythonFile]) -> None:
        self._functions: dict[str, list[tuple[FunctionType, Identity]]] = defaultdict(list)
        self._files = files
        codes = {name: _codes(_compiled(file)) for name, file in files.items()}
        with lending.LOCK:
            for each in (each for each in lending.live_functions() if each.__code__.co_filename in files):
                name = each.__code__.co_filename
                found = (key for key, code in codes[name].items() if _is_same(code, each.__code__))
                self._functions[name] += [(each, key) for key in itertools.islice(found, 1)]

    def namespaces(self, name: str) -> list[dict[str, Any]]:
        """Returns the globals of a file, which it has several of if it was run several times."""
        return list({id(each.__globals__): each.__globals__ for each, _ in self._functions[name]}.values())

    def namespace(self, name: str) -> dict[str, Any]:
        if not (found := self.namespaces(name)):
            raise Unwritable(f"{short_path(name)} has changed since Python read it.")
        return found[-1]

    @contextlib.contextmanager
    def replaced_by(
        self, files: Mapping[str, PythonFile], recordings: Mapping[str, Recording] | None = None
    ) -> Iterator[None]:
        """Lends the functions the code of these texts. JAX's caches neither serve nor keep that for them."""
        with lending.LOCK, contextlib.ExitStack() as stack:
            for name, file in files.items():
                recording = recordings.get(name) if recordings else None
                if recording or file is not self._files[name]:
                    self._add_definitions(file, stack)
                    stack.enter_context(lending.lent(self._loans(file, recording)))
            stack.enter_context(compiling.tracing_afresh())
            yield

    def _add_definitions(self, file: PythonFile, stack: contextlib.ExitStack) -> None:
        """Runs the imports and the helpers that the patch adds. Their names are new, and go again."""
        before = self._files[file.name]
        for statement in file.tree.body:
            if isinstance(statement, ast.FunctionDef):
                names = [statement.name]
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                names = [each.asname or each.name.partition(".")[0] for each in statement.names]
            else:
                continue
            if isinstance(statement, ast.FunctionDef) and statement.name in before.names:
                continue
            for namespace in self.namespaces(file.name):
                if missing := [each for each in names if each not in namespace and each != "*"]:
                    made = dict(namespace) if len(missing) < len(names) else namespace
                    exec(compile(ast.Module([statement], []), file.name, "exec"), made)
                    for each in missing:
                        namespace[each] = made[each]
                        stack.callback(namespace.pop, each, None)

    def _loans(
        self, file: PythonFile, recording: Recording | None
    ) -> Iterator[tuple[FunctionType, CodeType]]:
        functions, codes = self._functions[file.name], _codes(_compiled(file, recording))
        # A function's code can be replaced only by code that closes over the same variables.
        unread = {
            (code.co_firstlineno, code.co_name): lost
            for function, key in functions
            if (code := codes.get(key)) and (lost := {*function.__code__.co_freevars} - {*code.co_freevars})
        }
        codes = _codes(_compiled(file, recording, unread)) if unread else codes
        for function, key in functions:
            if key in codes and codes[key].co_freevars == function.__code__.co_freevars:
                yield function, codes[key]


def _compiled(
    file: PythonFile, recording: Recording | None = None, unread: Mapping[tuple[int, str], set[str]] = {}
) -> CodeType:
    tree = parse(file.text)
    numbers = {node: number for number, node in enumerate(ast.walk(tree))}
    if recording:
        _Instrumenter(numbers).visit(tree)
    for node in (each for each in numbers if isinstance(each, FUNCTIONS)):
        line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        if names := unread.get((line, getattr(node, "name", "<lambda>"))):
            mention = ast.Tuple([ast.Name(each, ast.Load()) for each in names], ast.Load())
            if isinstance(node, ast.Lambda):
                node.body = ast.IfExp(ast.Constant(False), mention, node.body)
            else:
                node.body.append(ast.If(ast.Constant(False), [ast.Expr(mention)], []))
    with warnings.catch_warnings(action="ignore"):
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT  # A cell may have one.
        code = compile(ast.fix_missing_locations(tree), file.name, "exec", flags, dont_inherit=True)
    return lending.with_constant(code, _RECORDER, recording) if recording else code


def _codes(module: CodeType) -> dict[Identity, CodeType]:
    by_name: dict[str, list[CodeType]] = defaultdict(list)
    for code in lending.codes_in(module):
        by_name[code.co_qualname].append(code)
    return {(name, len(codes), n): code for name, codes in by_name.items() for n, code in enumerate(codes)}


def _is_same(ours: CodeType, live: CodeType) -> bool:
    """The bytecode may differ, since IPython and pytest compile in their own ways."""
    if (ours.co_qualname, ours.co_firstlineno) != (live.co_qualname, live.co_firstlineno):
        return False
    return ours.co_name != "<lambda>" or set(ours.co_positions()) == set(live.co_positions())


class _Instrumenter(ast.NodeTransformer):
    """Turns each expression `e` into `recording.see(number, e)`."""

    def __init__(self, numbers: Mapping[ast.AST, int]) -> None:
        self._numbers = numbers

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.JoinedStr | ast.pattern | ast.Constant | ast.arg):
            return node
        self.generic_visit(node)
        is_value = isinstance(node, ast.expr) and not isinstance(node, ast.Starred | ast.Slice)
        if not is_value or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return node
        assert isinstance(node, ast.expr)
        see = ast.Attribute(ast.Constant(_RECORDER), "see", ast.Load())
        return ast.copy_location(ast.Call(see, [ast.Constant(self._numbers[node]), node], []), node)
