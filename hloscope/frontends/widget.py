"""`hloscope.show`: the app in a notebook. All that it shows is held by the session, and not by the page."""

import functools
import os
import sys
import threading
import uuid
import weakref
from collections.abc import Callable
from typing import Any

import anywidget
import traitlets
from IPython.display import display

from hloscope.compare.diff import Diff
from hloscope.errors import HloscopeError
from hloscope.frontends.background import BackgroundCapture
from hloscope.frontends.bundles import bundle
from hloscope.frontends.namespace import ShowsSession, remember_call
from hloscope.frontends.protocol.exchange import Exchange
from hloscope.frontends.protocol.jobs import JOBS
from hloscope.frontends.protocol.recording import Recording
from hloscope.frontends.protocol.workspace import Workspace, workspace_of
from hloscope.frontends.summary import saved_output
from hloscope.ir.cells import running_shell
from hloscope.session import Session, load
from hloscope.trial import Trial
from hloscope.views.listing import PAGE

_OUTPUT_TYPE = "application/vnd.hloscope.output+json"
"""Our extension draws an output of this type as the widget, or as the summary once the kernel is gone."""

_PATIENCE_SECONDS, _TICK_SECONDS = 0.4, 0.5
"""A compilation that ends so soon gets no preview, which would only flicker."""

_widgets: "weakref.WeakSet[Widget]" = weakref.WeakSet()


class Widget(anywidget.AnyWidget, ShowsSession):
    _esm = bundle("app.js")
    _id = traitlets.Unicode().tag(sync=True)
    _module = traitlets.Unicode().tag(sync=True)
    """The label of the module that is shown. The page sets it too."""
    _answers: "traitlets.List[tuple[str, str]]" = traitlets.List().tag(sync=True)
    """The first screen, which the page can then draw while the cell is still running."""
    _changes = traitlets.Unicode().tag(sync=True)
    """Whenever this changes, the page asks for the session's status."""
    _progress = traitlets.Unicode().tag(sync=True)
    """How far XLA has come, while the page shows a preview."""
    _failure = traitlets.Unicode().tag(sync=True)

    def __init__(
        self, subject: Session | Diff | BackgroundCapture, on_session: Callable[[Session], object]
    ) -> None:
        """`on_session` gets the session of a capture as soon as there is one."""
        self._capture = subject if isinstance(subject, BackgroundCapture) else None
        self._shown = self._first = (
            Workspace(subject.preview, is_preview=True)
            if isinstance(subject, BackgroundCapture)
            else workspace_of(subject)
        )
        self._exchange = Exchange(self._workspace)
        self._recorded: tuple[str, str] | None = None
        self._was_just_shown, self._lock = False, threading.RLock()
        name, progress = uuid.uuid4().hex, self._capture.progress() if self._capture else ""
        super().__init__(model_id=name, _id=name, _module=self._shown.label, _progress=progress)
        self.on_msg(self._receive)
        _widgets.add(self)
        if shell := running_shell():
            _watch_cells(shell)
        if self._capture:
            threading.Thread(target=self._fill_in, args=(self._capture, on_session), daemon=True).start()
        elif isinstance(subject, Session):
            on_session(subject)

    @property
    def session(self) -> Session:
        """What the widget shows. It has every trial and profile that was made by mouse.

        While XLA is compiling, it waits for that.
        """
        return self._capture.session() if self._capture and self._shown.is_preview else self._shown.session

    def shows(self, session: Session) -> bool:
        return self._shown.session is session

    def _fill_in(self, capture: BackgroundCapture, on_session: Callable[[Session], object]) -> None:
        while not capture.wait(_TICK_SECONDS):
            with self._lock:
                self._progress = capture.progress()
        try:
            on_session(session := capture.session())
            with self._lock:
                self._progress = "Analysing what XLA made"
            shown = workspace_of(session)
            answers = _first_screen(shown) if running_shell() else None
        except Exception as error:
            with self._lock:
                self._failure, self._progress = str(error), ""
            return
        with self._lock, self.hold_sync():
            self._shown, self._progress = shown, ""
            if answers:
                self._answers, self._recorded = answers, (shown.label, shown.revision)
            self._announce()

    def _workspace(self, label: str | None) -> Workspace:
        """A page may still ask about the preview when the compilation has ended."""
        return (self._first if label in (None, self._first.label) else self._shown).sibling(label)

    @traitlets.observe("_module")
    def _switch_module(self, _: object) -> None:
        with self._lock:
            if not (self._first.is_preview and self._module == self._first.label):
                self._shown = self._shown.sibling(self._module)
            self._announce()

    def _receive(self, _: object, content: dict[str, Any], __: object) -> None:
        if content.get("engine"):
            self.send({"id": content.get("id")}, [bundle("engine.js").encode()])
        elif content.get("ping"):
            self.send({"id": content.get("id")})
        else:
            reply = self._exchange.answer(content)
            if content.get("is_action") and (content.get("method") or reply["job"] is None):
                _announce_all()
            self.send({"id": content.get("id"), **reply})

    def _announce(self) -> None:
        """Tells the pages if the session has changed, or if an action has begun or ended."""
        with self._lock, self.hold_sync():
            shown, action = self._shown.sibling(None), JOBS.action
            self._module, self._changes = shown.label, f"{shown.revision} {action and action.key}"
            if self._recorded != (shown.label, shown.revision):
                self._answers, self._recorded = [], None

    def _record(self) -> None:
        with self._lock:
            shown = self._shown.sibling(None)
            if self._recorded != (shown.label, shown.revision):
                self._answers, self._recorded = _first_screen(shown), (shown.label, shown.revision)
            self._announce()

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        self._record()
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        output = saved_output(self._shown)
        return {**data, "text/html": output.html, "text/plain": output.text, _OUTPUT_TYPE: {}}, metadata

    def _ipython_display_(self) -> None:
        """`show` has displayed it already, so it adds nothing as the value of the same cell."""
        if self._was_just_shown:
            self._was_just_shown = False
        else:
            data, metadata = self._repr_mimebundle_()
            display(data, metadata=metadata, raw=True)  # type: ignore[no-untyped-call]


def show(subject: Any, /, *args: Any, **kwargs: Any) -> Widget:
    """Shows a function with its arguments, a path, a session or a diff. It does not run the function.

    The widget appears once, wherever in a cell this is called. If XLA takes long, it shows the StableHLO
    meanwhile, and this returns. The widget's `session` then waits for the compilation.

    >>> view = hloscope.show(train_step, params, batch)
    >>> view.session.trials
    """
    if isinstance(subject, Trial):
        raise HloscopeError("To see a trial, show its session, or its `diff`.")
    if isinstance(subject, Session | Diff):
        if args or kwargs:
            raise HloscopeError(f"Only a function takes arguments, and this is a {type(subject).__name__}.")
        opener = ""
    elif isinstance(subject, str | os.PathLike):
        if args or kwargs.keys() - {"module", "inputs"}:
            raise HloscopeError(
                "A path takes only `module=` and `inputs=`. For two, use show(hloscope.diff(a, b))."
            )
        subject, opener = load(subject, **kwargs), "hloscope.load"
    else:
        subject, opener = BackgroundCapture(subject, args, kwargs), "hloscope.capture"
        if subject.wait(_PATIENCE_SECONDS if _may_have_page() else None):
            subject = subject.session()
    widget = Widget(subject, remember_call(sys._getframe(1), opener))
    if running_shell():
        widget._ipython_display_()
        widget._was_just_shown = True
    return widget


def _may_have_page() -> bool:
    """A notebook that is run by a program, as by nbconvert, keeps only what a cell gave before it ended."""
    if (shell := running_shell()) is None:
        return True
    request = shell.kernel.get_parent() if hasattr(shell, "kernel") else {}
    return bool(request.get("content", {}).get("allow_stdin"))


def _first_screen(shown: Workspace) -> list[tuple[str, str]]:
    recording = Recording(shown)
    recording.ask("opening")
    if shown.is_preview:
        for file in (recording.ask("source_files") or ())[:1]:
            recording.ask("source_file", file)
        if outline := recording.ask("text", 0):
            for page in {0, outline["entry_row"] // PAGE, outline["entry_row"] // PAGE + 1}:
                recording.ask("text_page", 0, page, False)
    elif shown.diff is None:
        recording.ask("first_screen")
        recording.ask("findings")
    return list(recording.answers.items())


@functools.cache
def _watch_cells(shell: Any) -> None:
    shell.events.register("pre_run_cell", _begin_cell)
    shell.events.register("post_run_cell", _announce_all)


def _begin_cell(_: object) -> None:
    for widget in list(_widgets):
        widget._was_just_shown = False


def _announce_all(_: object = None) -> None:
    for widget in list(_widgets):
        widget._announce()
