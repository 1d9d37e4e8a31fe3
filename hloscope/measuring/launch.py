"""Runs a script or a module as `python` does, and says when it has imported jax."""

import builtins
import importlib.machinery
import importlib.util
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any


def run_as_main(target: str, arguments: Sequence[str], *, is_module: bool) -> None:
    """Runs it in the real `__main__`. `runpy`'s public functions lend it one, and take that back too soon.

    Threads, `atexit` and the workers of `multiprocessing` all look there later.
    """
    run_module: Any = runpy._run_module_as_main  # type: ignore[attr-defined]
    sys.argv = ["-m" if is_module else target, *arguments]
    if is_module:
        _search_first(str(Path.cwd()))
        run_module(target)
    elif pkgutil.get_importer(target) is not None:  # It is a folder or an archive.
        sys.path.insert(0, str(Path(target).absolute()))
        run_module("__main__", alter_argv=False)
    else:
        path, names = Path(target).absolute(), vars(sys.modules["__main__"])
        _search_first(str(path.resolve().parent))
        loader = importlib.machinery.SourceFileLoader("__main__", str(path))
        names.update(__file__=str(path), __cached__=None, __loader__=loader, __builtins__=builtins)
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), names)


def report_uncaught(error: BaseException) -> None:
    """Prints an error as Python would have, without the frames that started the script."""
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_globals.get("__name__", "").startswith("hloscope."):
        traceback = traceback.tb_next
    sys.excepthook(type(error), error.with_traceback(traceback), traceback)


def after_import(name: str, action: Callable[[], None]) -> None:
    """Acts once the script has imported a module. To import jax first would ignore the script's settings."""
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _Finder(name, action))


def _search_first(folder: str) -> None:
    if not os.environ.get("PYTHONSAFEPATH"):
        sys.path.insert(0, folder)


class _Finder:
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action, self._is_searching = name, action, False

    def find_spec(self, name: str, path: object, target: object = None) -> Any:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                del spec.loader.exec_module
                sys.meta_path.remove(self)
                self._action()

            spec.loader.exec_module = execute_and_act
        return spec
