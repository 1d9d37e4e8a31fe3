"""A Python function with its arguments."""

from __future__ import annotations

import contextlib
import copy
import functools
import traceback
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import jax
from jax.stages import Compiled, Lowered, Traced

from hloscope._compat import jitting, lowerings, wrappers
from hloscope.changes.change import Change, Function
from hloscope.changes.plan import Plan, plan_of
from hloscope.errors import HloscopeError, IncompatibleJax
from hloscope.ir.source import Source, own_line
from hloscope.ir.timeline import Timeline
from hloscope.lowering.capture import capture_timeline
from hloscope.programs.program import Program

if TYPE_CHECKING:  # What changes a program is imported on first use, since capture must not depend on it.
    from hloscope._compat.deviceless import PortableModule
    from hloscope.lowering.steps import AppliedRewrite


class FunctionProgram(Program):
    """It keeps the settings that were in force, since a front end runs its trials in another thread."""

    dump_folder: str | None = None
    """Where XLA dumps it during `capture`."""

    def __init__(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        _require_capturable(function)
        self._given, self._call = function, (args, kwargs)
        self._mesh, self._x64 = jax.sharding.get_mesh(), jax.config.jax_enable_x64  # type: ignore[attr-defined]
        self._outermost: Any
        """What the user calls: a jitted function, a library's own jit, or else a lowering."""
        if isinstance(function, Lowered | Traced):
            self._outermost = self._lowered = function.lower() if isinstance(function, Traced) else function
            staged = None
        else:
            self._outermost = function if wrappers.is_wrapper(function) else jitting.staged(function)
            staged, args, kwargs, self._lowered = _lower(self._outermost, args, kwargs)
        self._staged = staged, args, kwargs
        self._lowerings: dict[str | None, Lowered] = {None: self._lowered}
        self.name = lowerings.module_name(self._lowered)
        self._leaves: list[Any] | IncompatibleJax
        try:
            self._leaves = _kept(_leaves_for(staged, self._lowered, args, kwargs), self._lowered)
        except IncompatibleJax as error:  # It can still be viewed.
            self._leaves = error

    @property
    def lowered(self) -> Lowered:
        return self._lowered

    def capture(self) -> tuple[Timeline, Compiled]:
        return capture_timeline(self._lowered, functools.partial(setattr, self, "dump_folder"))

    def arguments(self) -> list[Any]:
        if isinstance(self._leaves, IncompatibleJax):
            raise self._leaves
        if any(isinstance(leaf, jax.Array) and leaf.is_deleted() for leaf in self._leaves):
            raise HloscopeError("An argument has been donated or deleted since the capture. Capture again.")
        return self._leaves

    def argument_names(self) -> list[str]:
        count = len(jax.tree.leaves(self._lowered.args_info))
        names = traced.jaxpr.jaxpr.debug_info.arg_names if (traced := self._traced) else None
        if names and len(names) == count and all(names):
            return list(names)
        paths = jax.tree.flatten_with_path(self._lowered.args_info)[0]
        return [f"{'kwargs' if path[0].idx else 'args'}{jax.tree_util.keystr(path[1:])}" for path, _ in paths]

    def on_inputs(self, path: str) -> FunctionProgram:
        """Returns the same program, with the arguments in an `.npz` file."""
        from hloscope.programs.arguments import read_inputs

        other, types = copy.copy(self), jax.tree.leaves(self._lowered.args_info)
        structs = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in types]
        with self.settings():
            given = read_inputs(path, structs, self.argument_names())
        other._leaves = [
            self.arguments()[number] if isinstance(each, jax.ShapeDtypeStruct) else each
            for number, each in enumerate(given)
        ]
        return other

    def jaxpr(self, captured_refs: Sequence[Any] = ()) -> Any:
        """Returns the jaxpr of plain ops, or None if the user had lowered the function already.

        It takes the value of each Ref, those that are captured last, and gives their new values last.
        """
        from jax.extend import core

        from hloscope._compat import primitives

        if self._traced is None:
            return None
        closed = self._traced.lojax.jaxpr
        if captured_refs:

            def call(operands: list[Any], refs: list[Any]) -> Any:
                passed = dict(zip(map(id, captured_refs), refs, strict=True))
                constants = [passed.get(id(each), each) for each in closed.consts]
                return core.jaxpr_as_fun(core.ClosedJaxpr(closed.jaxpr, constants))(*operands)

            return primitives.without_refs(jax.make_jaxpr(call)(closed.in_avals, list(captured_refs)))
        return primitives.without_refs(closed)

    @functools.cached_property
    def _traced(self) -> Any:
        return self.trace()

    @property
    def given(self) -> Any:
        """What the user passed: a plain function, a jitted one, or a lowering."""
        return self._given

    def trace(self) -> Any:
        """Traces the function, unless JAX has the trace in its cache. Returns None for a lowering."""
        staged, args, kwargs = self._staged
        if staged is None:
            return self._given if isinstance(self._given, Traced) else None
        if jitting.is_pmapped(staged):  # It has no `trace`, but a jit around it does.
            staged = jax.jit(staged, static_argnums=jitting.settings_of(staged).static_positions)
        return staged.trace(*args, **kwargs)

    def settings(self) -> AbstractContextManager[Any]:
        stack = contextlib.ExitStack()
        stack.enter_context(jax.enable_x64(self._x64))
        if not self._mesh.empty:
            stack.enter_context(jax.set_mesh(self._mesh))
        return stack

    def plan(self, changes: Sequence[Change]) -> Plan:
        return plan_of(changes, functools.partial(lowerings.own_options, self._lowered))

    def lower(self, plan: Plan, platform: str | None = None) -> tuple[Lowered, list[AppliedRewrite]]:
        from hloscope.lowering import stages

        staged, args, kwargs = self._staged
        if plan.of_function:
            changed = stages.change_function(self._outermost, plan)
            staged, args, kwargs, lowered = _lower(changed, *self._call, platform)
        else:
            lowered = self._lowered_for(platform)
        return stages.change_stablehlo(lowered, plan, staged, args, kwargs, platform)

    def lower_for(self, platform: str, plan: Plan) -> tuple[PortableModule, list[AppliedRewrite]]:
        from hloscope._compat import deviceless

        lowered, applied = self.lower(plan, platform)
        return deviceless.portable(lowered), applied

    def digest(self, platform: str | None = None) -> str:
        from hloscope.lowering import edits

        return edits.digest_of(self._lowered_for(platform))

    def traced(self) -> Traced | None:
        staged, args, kwargs = self._staged
        return staged.trace(*args, **kwargs) if staged and jitting.is_jitted(staged) else None

    def function(self, changes: Sequence[Change]) -> Function:
        from hloscope.lowering.changed import changed_function

        return changed_function(self._outermost, changes)

    def changed(self, changes: Sequence[Change]) -> FunctionProgram:
        """Returns the changed function as a program of its own, on the same arguments."""
        return FunctionProgram(self.function(changes), *self._call)

    def _lowered_for(self, platform: str | None) -> Lowered:
        """JAX lowers some primitives in another way for each platform."""
        if platform not in self._lowerings and self._staged[0] is not None:
            self._lowerings[platform] = _lower(self._outermost, *self._call, platform)[3]
        return self._lowerings.get(platform, self._lowered)


def _require_capturable(function: object) -> None:
    with contextlib.suppress(IncompatibleJax):  # Capture needs this test only to catch a mistake.
        if not jitting.is_eager():
            raise HloscopeError(
                "hloscope was called inside jit, grad or vmap. Call it outside, with the whole function."
            )
    if isinstance(function, Compiled):
        raise HloscopeError(
            "This function is compiled already. Pass the function itself, or its `.lower(...)`."
        )
    if not callable(function) and not isinstance(function, Lowered | Traced):
        raise HloscopeError(
            f"Expected a function, and got a {type(function).__name__}. For a path, use hloscope.load."
        )


def _lower(
    function: Function, args: Any, kwargs: Any, platform: str | None = None
) -> tuple[Any, Any, Any, Lowered]:
    """Returns the jitted function, the arguments that it gets, and its lowering."""
    try:
        if wrappers.is_wrapper(function):
            staged = wrappers.inner_jit(function)
            args, kwargs = wrappers.inner_arguments(function, args, kwargs)
        else:
            staged = function
        return staged, args, kwargs, jitting.lower(staged, args, kwargs, platform)
    except HloscopeError:
        raise
    except Exception as error:
        if platform:
            raise HloscopeError(f"JAX cannot lower this function for a {platform} device: {error}") from error
        frames = reversed(traceback.extract_tb(error.__traceback__))
        source = own_line([Source(frame.filename, frame.lineno or 0) for frame in frames])
        place = f" at {source}" if source and "site-packages" not in source.file else ""
        name = getattr(function, "__name__", "The function")
        raise HloscopeError(
            f"{name} does not trace{place}: {type(error).__name__}: {str(error).strip()}\n"
            "It has to run under jax.jit. Mark other arguments than arrays with static_argnums, "
            "or pass your library's own jit of it, such as equinox.filter_jit(f)."
        ) from error


def _kept(leaves: list[Any], lowered: Lowered) -> list[Any]:
    """Copies what the user may go on to donate, and the value of each Ref. The session must outlive those."""

    def kept(leaf: Any, is_donated: bool) -> Any:
        if isinstance(leaf, jax.Ref):
            return leaf[...].copy()
        return leaf.copy() if is_donated and isinstance(leaf, jax.Array) and not leaf.is_deleted() else leaf

    arguments = jax.tree.leaves(lowered.args_info)
    return [kept(leaf, each.donated) for leaf, each in zip(leaves, arguments, strict=True)]


def _leaves_for(function: Any, lowered: Lowered, args: Any, kwargs: Any) -> list[Any]:
    """Returns the flat arguments that are not static. `function` is None if the user had lowered it."""
    if function is not None:
        positional, named = lowered.args_info
        has_static = (len(positional), len(named)) != (len(args), len(kwargs))
        return jax.tree.leaves(
            jitting.split_static(function, args, kwargs)[1:] if has_static else (args, kwargs)
        )
    wanted = [jax.ShapeDtypeStruct(info.shape, info.dtype) for info in jax.tree.leaves(lowered.args_info)]
    leaves = jax.tree.leaves((args, kwargs))
    if leaves and [jax.numpy.shape(leaf) for leaf in leaves] != [struct.shape for struct in wanted]:
        raise HloscopeError(
            "The function was lowered for other arguments. Leave out the static ones, or give none."
        )
    return leaves or wanted
