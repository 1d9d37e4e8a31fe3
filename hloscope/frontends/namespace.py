"""How code in the user's notebook can name a session, for the code that they copy from its widget."""

import ast
import inspect
import linecache
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FrameType
from weakref import WeakKeyDictionary

from hloscope.ir.cells import running_shell
from hloscope.session import Session


class ShowsSession:
    """An object that the user may hold in place of its session."""

    def shows(self, session: Session) -> bool:
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class _Expression:
    text: str
    variables: Mapping[str, object]
    """What its names stood for. It gives the same session for as long as they still do."""


_expressions: WeakKeyDictionary[Session, _Expression] = WeakKeyDictionary()


def remember_call(caller: FrameType, opener: str) -> Callable[[Session], object]:
    """Notes the arguments that `caller` is now giving to `show`, of which `opener` would make a session.

    Returns the function that is to be given that session, once there is one.
    """
    if running_shell() is None or (call := _call_to_show(caller)) is None:
        return lambda _: None
    arguments = [*call.args, *call.keywords]
    names = {node.id for each in arguments for node in ast.walk(each) if isinstance(node, ast.Name)}
    scope = {**caller.f_globals, **caller.f_locals}
    text = f"{opener}({', '.join(map(ast.unparse, arguments))})"
    expression = _Expression(text, {name: scope[name] for name in names & scope.keys()})
    return lambda session: _expressions.update({session: expression})


def expression_for(session: Session) -> str:
    """Returns Python for the session. It prefers what still works after a restart and a run of every cell."""
    if (shell := running_shell()) is None:
        return "session"
    variables = {name: value for name, value in list(shell.user_ns.items()) if not name.startswith("_")}
    for name, value in variables.items():
        if value is session:
            return str(name)
    for name, value in variables.items():
        if issubclass(type(value), ShowsSession) and value.shows(session):
            return f"{name}.session"
    known = _expressions.get(session)
    if known and all(shell.user_ns.get(name, known) is value for name, value in known.variables.items()):
        return known.text
    name = re.sub(r"\W", "_", f"session_of_{session.timeline.name}")
    while name in variables:
        name += "_"
    shell.push({name: session})
    return name


def _call_to_show(caller: FrameType) -> ast.Call | None:
    try:
        tree = ast.parse("".join(linecache.getlines(caller.f_code.co_filename)))
    except SyntaxError:
        return None
    place = inspect.getframeinfo(caller, context=0).positions
    end = place and (place.end_lineno, place.end_col_offset)
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    call = next((each for each in calls if (each.end_lineno, each.end_col_offset) == end), None)
    return call if call and ast.unparse(call.func).rpartition(".")[2] == "show" else None
