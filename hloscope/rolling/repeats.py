"""Finds the runs of like blocks in a jaxpr, and evaluates it with a scan for each run."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.extend import core

from hloscope._compat import jaxprs
from hloscope.rolling.rows import Evaluation
from hloscope.rolling.scanning import Key, Scan, Step, stacked_slices

_MIN_TRIPS = 3
_MIN_SAVED = 100
"""A run that would do away with fewer ops than this compiles sooner as it is."""
_MAX_PERIODS = 32
_MAX_LAG = 4
"""A block may read what one of this many blocks before it has made."""
_TRIMS = ((0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (2, 2))
"""How many blocks to leave out at each end. Those at the ends often have the same ops, wired otherwise."""
_PLACES = {"slice": ("start_indices", "limit_indices"), "pad": ("padding_config",)}
"""The parameters that say where an op works. They may differ from block to block."""


class Run(NamedTuple):
    start: int
    period: int
    trips: int

    @property
    def end(self) -> int:
        return self.start + self.period * self.trips


class _Made(NamedTuple):
    """An operand that the run itself makes, `lag` blocks earlier."""

    position: int
    output: int
    lag: int


class Roller:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        """Those that it has rolled."""
        self._codes: dict[Hashable, int] = {}
        self._jaxprs: dict[int, tuple[int, int]] = {}

    def evaluate(self, closed: Any, arguments: Sequence[Any]) -> list[Any]:
        jaxpr, constants = jaxprs.opened(closed)
        program = _Program(jaxpr, [*constants, *arguments])
        runs, number = {run.start: (run, wiring) for run, wiring in self._runs(program)}, 0
        while number < len(jaxpr.eqns):
            if number in runs:
                program.roll(*runs[number])
                self.runs.append(runs[number][0])
                number = runs[number][0].end
                continue
            equation, number = jaxpr.eqns[number], number + 1
            if _is_plain_call(equation) and self._size(equation) > _MIN_SAVED:
                results = self.evaluate(equation.params["jaxpr"], list(map(program.array, equation.invars)))
                program.values.update(zip(equation.outvars, results, strict=True))
            else:
                program.apply(equation)
        return list(map(program.array, jaxpr.outvars))

    def _runs(self, program: "_Program") -> Iterator[tuple[Run, list[list[_Made | None]]]]:
        """Yields runs that do not overlap, starting with the one that does away with most ops."""
        codes = np.array([self._code(each, _places_of(each)) for each in program.eqns])
        sizes = np.cumsum([0, *map(self._size, program.eqns)])
        is_free = np.ones(len(codes), bool)

        def saved(run: Run) -> int:
            return int(sizes[run.end] - sizes[run.start + run.period]) if run.trips >= _MIN_TRIPS else 0

        for found in sorted(_periodic(codes), key=saved, reverse=True):
            if saved(found) < _MIN_SAVED:
                return
            start, length = max(
                _stretches(is_free[found.start : found.end]), key=lambda s: s[1], default=(0, 0)
            )
            for period, (first, last) in itertools.product((found.period, 2 * found.period), _TRIMS):
                run = Run(found.start + start + first * period, period, length // period - first - last)
                if saved(run) >= _MIN_SAVED and (wiring := program.wiring(run)):
                    is_free[run.start : run.end] = False
                    yield run, wiring
                    break

    def _code(self, equation: Any, ignored: Sequence[str] = ()) -> int:
        """Returns a number that two equations share if they do the same to operands of the same types."""
        params = [self._frozen(value) for name, value in equation.params.items() if name not in ignored]
        types = [each.aval for each in (*equation.invars, *equation.outvars)]
        return self._codes.setdefault((equation.primitive, equation.ctx, *params, *types), len(self._codes))

    def _frozen(self, value: Any) -> Hashable:
        if hasattr(value, "eqns"):
            return self._of_jaxpr(value)[0]
        if type(value) in (tuple, list):
            return tuple(map(self._frozen, value))
        if hasattr(value, "debug_info"):  # JAX wraps a custom derivative anew for each call.
            return value.debug_info.func_src_info  # type: ignore[no-any-return]
        value = getattr(value, "__code__", value)
        return value if isinstance(value, Hashable) else id(value)

    def _of_jaxpr(self, closed: Any) -> tuple[int, int]:
        """Returns a number that equal jaxprs share, and how many ops it holds."""
        if id(closed) not in self._jaxprs:
            jaxpr, constants = jaxprs.opened(closed)
            made = (*jaxpr.constvars, *jaxpr.invars, *(v for each in jaxpr.eqns for v in each.outvars))
            numbers = {each: number for number, each in enumerate(made)}
            read = (*(v for each in jaxpr.eqns for v in each.invars), *jaxpr.outvars)
            wires = tuple(
                _literal(each) if isinstance(each, core.Literal) else numbers[each] for each in read
            )
            key = tuple(map(self._code, jaxpr.eqns)), wires, tuple(map(_constant, constants))
            code = self._codes.setdefault(key, len(self._codes))
            self._jaxprs[id(closed)] = code, sum(map(self._size, jaxpr.eqns))
        return self._jaxprs[id(closed)]

    def _size(self, equation: Any) -> int:
        inner = (*equation.params.values(), *equation.params.get("branches", ()))
        return 1 + sum(self._of_jaxpr(each)[1] for each in inner if hasattr(each, "eqns"))


class _Program(Evaluation):
    """An evaluation that can take a run of blocks in one step."""

    def __init__(self, jaxpr: Any, arguments: Sequence[Any]) -> None:
        super().__init__(jaxpr, arguments)
        readers = enumerate([*(each.invars for each in self.eqns), jaxpr.outvars])
        self._last_uses = {v: n for n, atoms in readers for v in atoms if not isinstance(v, core.Literal)}

    def wiring(self, run: Run) -> list[list[_Made | None]] | None:
        """Returns where each operand of a block comes from, or None if the blocks are not wired alike.

        None in the list stands for an operand from outside the run.
        """
        wiring = []
        for position in range(run.period):
            wires: list[_Made | None] = []
            for column in self._columns(run, position):
                number, output = self.maker(column[-1])
                trip, place = divmod(number - run.start, run.period)
                lag = run.trips - 1 - trip if trip >= 0 else run.trips
                wanted = [(run.start + n * run.period + place, output) for n in range(run.trips - lag)]
                is_outside = all(self.maker(each)[0] < run.start for each in column[:lag])
                is_array = isinstance(column[0].aval, jax.core.ShapedArray)
                if (
                    not is_outside
                    or list(map(self.maker, column[lag:])) != wanted
                    or min(_MAX_LAG, run.trips - 2) < lag < run.trips
                    or not (is_array or lag == 0 or all(each is column[0] for each in column))
                ):
                    return None
                wires.append(_Made(place, output, lag) if wanted else None)
            wiring.append(wires)
        return wiring

    def roll(self, run: Run, wiring: list[list[_Made | None]]) -> None:
        scan, blocks = Scan(run.trips), range(run.start, run.end, run.period)
        with jaxprs.placed_at(self.eqns[run.start].source_info, self.eqns[run.start]):
            for position, wires in enumerate(wiring):
                self._add_step(scan, run, position, wires)
            lasts, stacked = {}, {}
            for position, step in enumerate(self.eqns[run.start : run.start + run.period]):
                for output in range(len(step.outvars)):
                    made = [self.eqns[start + position].outvars[output] for start in blocks]
                    is_needed = [self._last_uses.get(each, 0) >= run.end for each in made]
                    if any(is_needed[:-1]):
                        stacked[position, output] = made
                    elif is_needed[-1]:
                        lasts[made[-1]] = scan.keep_last((position, output), made[-1].aval)
        finals, stacks = scan.run(list(stacked))
        self.values.update((variable, finals[key]) for variable, key in lasts.items())
        for made, stack in zip(stacked.values(), stacks, strict=True):
            self.set_rows(made, stack)

    def _add_step(self, scan: Scan, run: Run, position: int, wires: Sequence[_Made | None]) -> None:
        like, columns = self.eqns[run.start + position : run.end : run.period], self._columns(run, position)
        equation, name = like[0], like[0].primitive.name
        outputs, shape = [(position, n) for n in range(len(equation.outvars))], ()
        if name in _PLACES:
            places = [each.params[_PLACES[name][0]] for each in like]
            starts = np.array([[p[0] for p in each] if name == "pad" else each for each in places], np.int32)
            shape = equation.outvars[0].aval.shape if (starts != starts[0]).any() else ()
        is_one_array = bool(shape) and name == "slice" and all(each is columns[0][0] for each in columns[0])
        if is_one_array and (rows := stacked_slices(self.array(columns[0][0]), starts, shape)) is not None:
            scan.rows[outputs[0]] = rows
            return
        inputs = [self._key(scan, *each) for each in zip(columns, wires, strict=True)]
        if not shape:
            scan.steps.append(Step(equation, inputs, outputs))
            return

        def moved(start: Any, array: Any, padding: Any = None) -> Any:
            if padding is None:
                return lax.dynamic_slice(array, list(start), shape, allow_negative_indices=False)
            whole = lax.broadcast(padding, shape)
            return lax.dynamic_update_slice(whole, array, list(start), allow_negative_indices=False)

        scan.rows["start", position] = starts
        scan.steps.append(Step(equation, [("start", position), *inputs], outputs, moved))

    def _key(self, scan: Scan, column: Sequence[Any], wire: _Made | None) -> Key:
        """Returns the name of an operand in the loop's body, and makes the loop supply it."""
        names = tuple(_literal(each) if isinstance(each, core.Literal) else each for each in column)
        if wire is not None:
            key: Key = wire.position, wire.output
            for trip in reversed(range(wire.lag)):  # An older value is passed along a chain of states.
                key, earlier = ("state", key, names[trip]), key
                scan.states[key] = self.array(column[trip]), earlier
            return key
        if len(set(names)) == 1:
            scan.whole["whole", names[0]] = self.array(column[0])
            return "whole", names[0]
        if names not in scan.rows:
            scan.rows[names] = self.stacked(column)
        return names

    def _columns(self, run: Run, position: int) -> list[tuple[Any, ...]]:
        """Returns each operand of one equation, as it is in every block."""
        like = self.eqns[run.start + position : run.end : run.period]
        return list(zip(*(each.invars for each in like), strict=True))


def are_same(one: Any, other: Any) -> bool:
    """Says whether two closed jaxprs do the same, with the same constants."""
    roller = Roller()
    return roller._of_jaxpr(one) == roller._of_jaxpr(other)


def _periodic(codes: np.ndarray) -> Iterator[Run]:
    """Yields the stretches that repeat themselves. The period is the gap of an op that a block has once."""
    order = np.argsort(codes, kind="stable")
    gaps = Counter(np.diff(order)[np.diff(codes[order]) == 0].tolist())
    likely = (gap for gap, count in gaps.items() if count >= _MIN_TRIPS - 1)
    for period in sorted(likely, key=lambda gap: -gap * gaps[gap])[:_MAX_PERIODS]:
        for start, length in _stretches(codes[:-period] == codes[period:], period * (_MIN_TRIPS - 1)):
            yield Run(start, period, length // period + 1)


def _stretches(flags: np.ndarray, shortest: int = 1) -> list[tuple[int, int]]:
    """Returns the start and the length of each stretch of true flags."""
    starts, ends = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).T
    is_long = ends - starts >= shortest
    return list(zip(starts[is_long].tolist(), (ends - starts)[is_long].tolist(), strict=True))


def _places_of(equation: Any) -> Sequence[str]:
    """Returns the parameters in which like equations may differ. A dynamic slice has no strides or gaps."""
    name, params = equation.primitive.name, equation.params
    if name == "pad" and any(min(low, high) < 0 or gaps for low, high, gaps in params["padding_config"]):
        return ()
    return () if name == "slice" and set(params["strides"] or [1]) != {1} else _PLACES.get(name, ())


def _literal(literal: Any) -> Hashable:
    return literal.aval, np.asarray(literal.val).tobytes()


def _constant(array: Any) -> Hashable:
    """JAX wraps a NumPy array anew each time that it meets it."""
    if isinstance(array, jax.Array) or not hasattr(array, "__array__"):
        return id(array)
    return array.shape, array.dtype, np.asarray(array).tobytes()


def _is_plain_call(equation: Any) -> bool:
    shardings = (*equation.params.get("in_shardings", ()), *equation.params.get("out_shardings", ()))
    return equation.primitive.name == "jit" and not any(
        isinstance(s, jax.sharding.Sharding) for s in shardings
    )
