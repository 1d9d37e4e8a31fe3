"""Donation and compiler options, as keywords of the user's own `jit`."""

import ast
import contextlib
import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hloscope._compat import compiling, jitting, wrappers
from hloscope.changes.change import Change
from hloscope.changes.donate import Donate
from hloscope.changes.options import Options, merge_options
from hloscope.changes.plan import plan_of
from hloscope.patching.code import Code, call, code, code_of, with_callee
from hloscope.patching.edits import Edit
from hloscope.patching.expressions import UNKNOWN, Expr
from hloscope.patching.files import PythonFile, Unwritable
from hloscope.patching.idiom import Choice, Idiom, Scene
from hloscope.patching.marks import MEMORY, topic_of
from hloscope.patching.running import Recording
from hloscope.patching.spelling import aliases_in
from hloscope.tuning.moves import FEWER_COPIES, NO_LIBRARY_FUSIONS

_OUTERMOST = (
    "JAX takes compiler options only on the outermost jit, so this function cannot be called in another."
)
_STAND_INS: Mapping[str, Options] = {
    "read-before-update": FEWER_COPIES,
    **dict.fromkeys(
        ["reduce-in-blocks", "unroll-reduce", "long-axis-last", "reduce-as-slices"], NO_LIBRARY_FUSIONS
    ),
}
"""Options that may do on a CPU what these rewrites do."""


def _donation(scene: Scene) -> Iterator[Choice]:
    arguments = [
        argument for each in scene.changes if isinstance(each, Donate) for argument in each.arguments
    ]
    if not any(isinstance(each, Donate) for each in scene.settings):
        yield functools.partial(_donating, scene, arguments)


def _donating(scene: Scene, arguments: Sequence[str | int]) -> Iterator[Edit]:
    names = list(inspect.signature(scene.function).parameters)
    note = "A call now deletes the donated arrays, so check that no caller reads them afterwards."
    for place in _places(scene):
        by_number = place.keyword("donate_argnums") or any(isinstance(each, int) for each in arguments)
        if by_number and not place.keyword("donate_argnames"):
            key, new = "donate_argnums", [names.index(e) if isinstance(e, str) else e for e in arguments]
        else:
            key, new = "donate_argnames", [e if isinstance(e, str) else names[e] for e in arguments]  # type: ignore[misc]
        old = place.literal(key, ())
        merged = tuple(dict.fromkeys([*([old] if isinstance(old, str | int) else old), *new]))
        yield place.edit(key, merged if merged[1:] else merged[0], Donate(*arguments), note)


def _options(scene: Scene) -> Iterator[Choice]:
    options = [each for each in scene.changes if isinstance(each, Options)]
    if not any(isinstance(each, Options) for each in scene.settings):
        yield functools.partial(_compiling_with, scene, [options])


def _stand_ins(scene: Scene) -> Iterator[Choice]:
    topics = list(map(topic_of, scene.changes))
    options = list(dict.fromkeys(_STAND_INS[each] for each in topics if each in _STAND_INS))
    if MEMORY in topics and compiling.drops_barriers(scene.platform):  # XLA would undo a `jax.checkpoint`.
        options.append(Options(xla_disable_hlo_passes="cse_barrier_expander"))
    own = [each for each in scene.changes if isinstance(each, Options)]
    if scene.platform == "cpu" and not any(isinstance(each, Options) for each in scene.settings):
        yield functools.partial(_compiling_with, scene, [[*own, each] for each in options])


def _compiling_with(scene: Scene, sets: Sequence[Sequence[Options]]) -> Iterator[Edit]:
    for place in _places(scene):
        for options in sets:
            new = dict(plan_of(options).options)
            merged = merge_options(place.literal("compiler_options", {}), new)
            yield place.edit("compiler_options", merged, Options(**new), _OUTERMOST)


class _Place:
    """A call of `jit`, a decorator, or for a function that has neither, its definition."""

    def __init__(self, scene: Scene, file: PythonFile, node: ast.AST, jit: ast.expr | None) -> None:
        self._scene, self._file, self._node, self._jit = scene, file, node, jit

    def keyword(self, key: str) -> ast.expr | None:
        keywords = self._node.keywords if isinstance(self._node, ast.Call) and self._jit else []
        if any(each.arg is None for each in keywords):
            raise Unwritable
        return next((each.value for each in keywords if each.arg == key), None)

    def literal(self, key: str, default: Any) -> Any:
        try:
            return ast.literal_eval(node) if (node := self.keyword(key)) else default
        except ValueError:
            raise Unwritable from None

    def edit(self, key: str, value: Any, change: Change, note: str) -> Edit:
        self._try(key, value)
        target, setting = (
            self._expr(self._node),
            {key: code("{}", f'"{value}"' if isinstance(value, str) else value)},
        )
        new: Code
        if isinstance(self._node, ast.FunctionDef):
            decorator = code("@{}", call("functools.partial", "jax.jit", **setting))
            return Edit(target, code(""), decorator, note=note, settings=(change,))
        if self._jit is None:
            new = call("jax.jit", target, **setting)
        elif old := self.keyword(key):
            new = code_of(target, {old: setting[key]})
        elif self._node is self._jit:
            new = call("functools.partial", target, **setting)
        else:
            new = with_callee(target, next(target.parts()), **setting)
        return Edit(target, new, note=note, settings=(change,))

    def _try(self, key: str, value: Any) -> None:
        """Gives the keyword to the user's own `jit`, since a library's may not take it."""
        if self._jit:
            try:
                jit = eval(ast.unparse(self._jit), dict(self._scene.namespace(self._file.name)))
                jit(inspect.unwrap(self._scene.function), **{key: value})
            except Exception as error:
                raise Unwritable from error

    def _expr(self, node: Any) -> Expr:
        return Expr(Recording(self._file), node, 0, UNKNOWN)


def _places(scene: Scene) -> Iterator[_Place]:
    """Yields the one place where the function is jitted, if there is just one."""
    inner = _innermost(function := scene.function)
    is_jitted = jitting.is_jitted(function) or wrappers.is_wrapper(function)
    found: list[_Place] = []
    named: list[_Place] = []
    for file in scene.files.values():
        with contextlib.suppress(Unwritable):
            namespace = scene.namespace(file.name)
            aliases = aliases_in(file, namespace)
            for node, parent in file.parents.items():
                jit = _jit_in(node, aliases)
                is_own = _defines(file, parent, inner) and node in parent.decorator_list  # type: ignore[attr-defined]
                is_assigned = (
                    isinstance(parent, ast.Assign) and node is parent.value and parent in file.tree.body
                )
                if is_assigned and namespace.get(ast.unparse(parent.targets[0])) is function:  # type: ignore[attr-defined]
                    named += [_Place(scene, file, node, jit)] if jit or not is_jitted else []
                elif jit and (is_own or _mentions(node, inner)):
                    found += [_Place(scene, file, node, jit)] if is_jitted or scene.settings else []
                elif _defines(file, node, inner) and function is inner and not scene.settings:
                    found.append(_Place(scene, file, node, None))
    yield from (named or found) if len(named or found) == 1 else ()


def _innermost(function: Any) -> Any:
    while (inner := getattr(function, "__wrapped__", None) or getattr(function, "func", None)) is not None:
        function = inner
    return function.__func__ if inspect.ismethod(function) else function


def _jit_in(node: ast.AST, aliases: Mapping[str, str]) -> ast.expr | None:
    """Returns the `jit` in `jit`, `jit(...)` or `partial(jit, ...)`."""

    def name_of(each: ast.AST) -> str:
        first, dot, rest = (
            ast.unparse(each).partition(".") if isinstance(each, ast.Name | ast.Attribute) else "   "
        )
        return (aliases.get(first, first) + dot + rest).rpartition(".")[2]

    if isinstance(node, ast.Call):
        node = node.args[0] if name_of(node.func) == "partial" and node.args else node.func
    return node if isinstance(node, ast.expr) and name_of(node) in ("jit", "pjit", "filter_jit") else None


def _defines(file: PythonFile, node: ast.AST, function: Any) -> bool:
    own = getattr(function, "__code__", None)
    if (
        not isinstance(node, ast.FunctionDef)
        or not own
        or (own.co_filename, own.co_name) != (file.name, node.name)
    ):
        return False
    around = (e.name for e in file.ancestors(node) if isinstance(e, ast.FunctionDef | ast.ClassDef))
    return [*around][::-1] == [each for each in own.co_qualname.split(".")[:-1] if each != "<locals>"]


def _mentions(node: ast.AST, function: Any) -> bool:
    if not isinstance(node, ast.Call) or not node.args:
        return False
    words = (getattr(e, "id", None) or getattr(e, "attr", None) for e in ast.walk(node.args[0]))
    is_lambda = (
        isinstance(node.args[0], ast.Lambda) and node.args[0].lineno == function.__code__.co_firstlineno
        if inspect.isfunction(function)
        else False
    )
    return is_lambda or getattr(function, "__name__", "") in words


def _has_other_changes(changes: Sequence[Change]) -> bool:
    """An option ties the function to the outermost `jit`, so the patch does without it if it can."""
    return not all(isinstance(each, Options | Donate) for each in changes)


DONATION = Idiom("donation", [Donate.KEY], _donation, goes_last=True)
OPTIONS = Idiom("options", [Options.KEY], _options, _has_other_changes, goes_last=True)
STAND_INS = Idiom(
    "options in place of rewrites",
    [*_STAND_INS, MEMORY],
    _stand_ins,
    lambda _: True,
    goes_last=True,
    least_gain=1.5,
)
