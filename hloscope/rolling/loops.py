"""Runs the body of a Python loop as a scan, while the function that holds it is traced."""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from hloscope._compat import jaxprs
from hloscope.rolling.items import (
    UNUSABLE,
    CannotRoll,
    Items,
    flattened,
    is_same,
    items_made_by,
    items_of,
    kind_of,
    struct_of,
    unflattened,
)
from hloscope.rolling.repeats import Roller, are_same
from hloscope.rolling.scanning import Key, Scan, Step, stacked_slices

_MAX_PEELED = 2
_MAX_ROUNDS = 4
_COMBINES = ("add", "sub", "mul", "max", "min")
_INDEX_ARITHMETIC: Mapping[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "lt": np.less,
    "select_n": lambda which, *cases: np.choose(np.asarray(which, int), cases),
    "convert_element_type": np.asarray,
}


@dataclass(frozen=True, slots=True)
class Body:
    """The body of a loop, as a function of one item. The loop's variables are the cells of its closure."""

    function: Callable[..., Any]
    lookups: Callable[[Any], tuple[Any, ...]] | None
    """Gives the values of the body's expressions such as `layers[n]`, which need only the item. The
    function takes them as a second argument, and then does not evaluate those expressions."""
    assigned: Collection[str]
    read_first: Collection[str]
    """Those of the assigned variables that it reads before it assigns them."""
    takes_pairs: bool = False
    """Whether each item comes with its lookups."""

    def __call__(self, item: Any) -> Any:
        return self.function(*item) if self.takes_pairs else self.function(item)

    @property
    def cells(self) -> dict[str, Any]:
        return dict(zip(self.function.__code__.co_freevars, self.function.__closure__ or (), strict=True))

    def read(self) -> dict[str, Any]:
        """Returns the variables that it may change: those that it assigns, and lists and dicts."""
        values = {}
        for name, cell in self.cells.items():
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                if name in self.assigned or type(cell.cell_contents) in (list, dict):
                    values[name] = cell.cell_contents
        return values

    def write(self, values: Mapping[str, Any]) -> None:
        for name, cell in self.cells.items():
            if name in values:
                cell.cell_contents = values[name]
            elif name in self.assigned:
                del cell.cell_contents

    def refill(self, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
        """Gives the variables their values after the loop. A list or a dict stays the object that it was."""
        kept = {name: value for name, value in before.items() if name not in self.assigned}
        for name in kept.keys() & after.keys():
            contents = copy.copy(after[name])
            kept[name].clear()
            (kept[name].extend if isinstance(contents, list) else kept[name].update)(contents)
        self.write({**after, **kept})


def traced_each_time(body: Body, iterable: Iterable[Any]) -> list[Any]:
    """Traces every trip, and rolls the like blocks in what they made. Returns what each trip returned."""
    before, leaves, structure = body.read(), list[Any](), None
    known = set(map(id, jax.tree.leaves(before)))

    def whole_loop() -> list[Any]:
        nonlocal leaves, structure
        results = [body(item) for item in iterable]
        after = {
            n: value
            for n, value in body.read().items()
            if n in body.assigned or any(map(is_new, jax.tree.leaves(value)))
        }
        leaves, structure = flattened((results, after))
        return list(filter(is_new, leaves))

    def is_new(leaf: Any) -> bool:
        return isinstance(leaf, jax.core.Tracer) and id(leaf) not in known

    roller = Roller()
    made = iter(roller.evaluate(jax.make_jaxpr(whole_loop)(), []))
    if not roller.runs:
        raise CannotRoll("its trips are not alike, or are too few")
    results, after = unflattened(structure, [next(made) if is_new(each) else each for each in leaves])
    body.refill(before, after)
    return results  # type: ignore[no-any-return]


def traced_once(body: Body, iterable: Iterable[Any]) -> list[Any]:
    """Traces one trip that stands for all, and makes a scan of it. Returns what each trip returned."""
    return _rolled(body, items_of(iterable))


def traced_once_after_lookups(body: Body, iterable: Iterable[Any]) -> list[Any]:
    """Does what `traced_once` does, for a body that looks its item up in a list, a dict or NumPy."""
    if (lookups := body.lookups) is None:
        raise CannotRoll("its body looks nothing up")
    items = items_made_by(lambda: [(item, lookups(item)) for item in iterable])
    return _rolled(dataclasses.replace(body, takes_pairs=True), items)


def _rolled(body: Body, items: Items) -> list[Any]:
    """Runs the loop as a scan. A first trip that differs from the others is left in front of it."""
    results = list[Any]()
    while items.length > 1:
        with contextlib.suppress(_FirstTripDiffers):
            return results + _Loop(body, items).run()
        if len(results) == _MAX_PEELED:
            raise CannotRoll("what it carries changes its type from trip to trip")
        results.append(body(items.first()))
        items = items.part(slice(1, None))
    return results + [body(items.first()) for _ in range(items.length)]


class _FirstTripDiffers(Exception):
    """The variables go into the first trip with other types than they come out with."""


@dataclass(frozen=True, slots=True)
class _Trip:
    jaxpr: Any
    """It takes the carried leaves and an item's. It gives the carried leaves, and the tracers of `others`."""
    carried: dict[int, jax.ShapeDtypeStruct]
    """The type of each leaf of the state that it changes."""
    others: tuple[Any, Any]
    """The other variables that it assigns, and what it returns and appends to lists."""


class _Loop:
    """The state is what one trip leaves for the next. Of a list that grows, that is its last element."""

    def __init__(self, body: Body, items: Items) -> None:
        self._body, self._items, self._before = body, items, body.read()
        self._growth: dict[str, int] = {}

    def run(self) -> list[Any]:
        try:
            self._find_state()
            trip = self._settled()
        finally:
            self._body.write(self._before)
        return self._scan(trip)

    def _find_state(self) -> None:
        """Tries a trip on copies of the lists and dicts, to see which of them it changes."""
        body, before = self._body, self._before
        copies = {name: copy.copy(value) for name, value in before.items() if name not in body.assigned}
        state = {name: before[name] for name in body.read_first if name in before}

        def first_trip(row: list[Any]) -> None:
            body.write(unflattened(*reversed(flattened(state))) | copies)
            body(self._items.build(iter(row)))

        if copies:
            jax.eval_shape(first_trip, self._items.kinds)
        for name, changed in copies.items():
            old, new = (list(e.values() if isinstance(e, dict) else e) for e in (before[name], changed))
            is_kept = len(new) >= len(old) and all(map(is_same, old, new))
            if is_kept and len(new) > len(old) and isinstance(changed, list):
                self._growth[name], state[name] = len(new) - len(old), old[-1:]
            elif not is_kept or len(new) > len(old):
                state[name] = before[name]
        self._leaves, self._structure = flattened(state)

    def _settled(self) -> _Trip:
        """Traces trips until what they carry has the same types going in and coming out."""
        carried: dict[int, jax.ShapeDtypeStruct] = {}
        for _ in range(_MAX_ROUNDS):
            trip, earlier = self._traced(carried), carried
            if (carried := trip.carried) == earlier:
                break
        else:
            raise _FirstTripDiffers
        if not are_same(trip.jaxpr, self._traced(carried, is_later=True).jaxpr):
            raise CannotRoll("its body does something else each time that it is run")
        return trip

    def _traced(self, carried: Mapping[int, jax.ShapeDtypeStruct], *, is_later: bool = False) -> _Trip:
        """Traces one trip. With `is_later`, the lists that grow are longer, by elements of no use."""
        body, changed = self._body, dict[int, Any]()
        others: tuple[Any, Any] = None, None

        def trip(states: list[Any], row: list[Any]) -> list[Any]:
            nonlocal others
            given = dict(zip(carried, states, strict=True))
            leaves = [given.get(number, each) for number, each in enumerate(self._leaves)]
            state, item = unflattened(self._structure, leaves), self._items.build(iter(row))
            for name, growth in self._growth.items():
                state[name] = [*self._before[name][:-1], *[UNUSABLE] * growth * is_later, *state[name]]
            lengths, item_leaves = {name: len(state[name]) for name in self._growth}, jax.tree.leaves(item)
            body.write({n: v for n, v in self._before.items() if n not in body.assigned} | state)
            result, after = body(item), body.read()
            if list(map(id, jax.tree.leaves(item))) != list(map(id, item_leaves)):
                raise CannotRoll("it changes its items")
            appended = {name: after[name][length:] for name, length in lengths.items()}
            after |= {name: after[name][-1:] if self._before[name] else [] for name in lengths}
            new, structure = flattened({name: after.pop(name, None) for name in state})
            if structure != self._structure:
                raise _FirstTripDiffers
            changed.update((n, e) for n, e in enumerate(new) if n in given or not is_same(e, leaves[n]))
            if any(kind_of(each) is None for each in changed.values()):
                raise CannotRoll("it carries something that is neither an array nor a number")
            others = {name: after[name] for name in after if name in body.assigned}, (result, appended)
            return [*changed.values(), *filter(_is_tracer, flattened(others)[0])]

        jaxpr = jax.make_jaxpr(trip)(list(carried.values()), self._items.kinds)
        return _Trip(jaxpr, dict(zip(changed, map(struct_of, jaxpr.out_avals), strict=False)), others)

    def _scan(self, trip: _Trip) -> list[Any]:
        (jaxpr, constants), count = jaxprs.opened(trip.jaxpr), len(trip.carried)
        scan = Scan(self._items.length, whole=dict(zip(jaxpr.constvars, constants, strict=True)))
        scan.rows = dict(zip(jaxpr.invars[count:], self._items.columns, strict=True))
        outputs = [_key(scan, each) for each in jaxpr.outvars]
        for number, variable, following in zip(trip.carried, jaxpr.invars, outputs, strict=False):
            scan.states[variable] = _initial(self._leaves[number], variable, jaxpr), following
        _add_steps(scan, jaxpr.eqns)
        (assigned, of_assigned), (each_trip, of_each_trip) = map(flattened, trip.others)
        end = count + sum(map(_is_tracer, assigned))
        lasts = [scan.keep_last(outputs[n], jaxpr.outvars[n].aval) for n in range(count, end)]
        finals, stacks = scan.run(outputs[end:])

        carried = dict(zip(trip.carried, finals.values(), strict=False))
        after = unflattened(self._structure, [carried.get(n, each) for n, each in enumerate(self._leaves)])
        after |= unflattened(of_assigned, _filled(assigned, (finals[key] for key in lasts)))
        rows = list(map(jnp.unstack, stacks))
        trips = [
            unflattened(of_each_trip, _filled(each_trip, (r[n] for r in rows))) for n in range(scan.length)
        ]
        for name in self._growth:
            after[name] = [*self._before[name], *(each for _, appended in trips for each in appended[name])]
        self._body.refill(self._before, after)
        return [result for result, _ in trips]


def _initial(leaf: Any, variable: Any, jaxpr: Any) -> Any:
    """Returns a carried value with the type that it has on later trips, where that changes no result."""
    kind, wanted = kind_of(leaf), variable.aval
    if kind is not None and (kind.shape, kind.dtype) == (wanted.shape, wanted.dtype):
        return leaf
    users = [each for each in jaxpr.eqns if any(atom is variable for atom in each.invars)]
    is_only_combined = all(
        each.primitive.name in _COMBINES and all(atom.aval.shape == wanted.shape for atom in each.invars)
        for each in users
    )
    # A sum that starts as `total = 0` is the usual case.
    is_scalar = kind is not None and not kind.shape and (kind.weak_type or kind.dtype == wanted.dtype)
    if is_scalar and is_only_combined:
        return jnp.full(wanted.shape, leaf, wanted.dtype)
    raise _FirstTripDiffers


def _add_steps(scan: Scan, equations: Sequence[Any]) -> None:
    """A slice that goes through an array trip by trip becomes a row of the scan, and the rest are steps."""
    known = {k: each for k, each in scan.rows.items() if isinstance(each, np.ndarray) and each.ndim == 1}
    for equation in equations:
        name, inputs, rows = equation.primitive.name, [_key(scan, each) for each in equation.invars], None
        values = [
            np.full(scan.length, atom.val)
            if isinstance(atom, core.Literal) and not np.ndim(atom.val)
            else known.get(key)
            for atom, key in zip(equation.invars, inputs, strict=True)
        ]
        is_known = [each is not None and each.dtype.kind in "iub" for each in values]
        if name in _INDEX_ARITHMETIC and all(is_known):
            known[equation.outvars[0]] = _INDEX_ARITHMETIC[name](*values).astype(
                equation.outvars[0].aval.dtype
            )
        elif name == "dynamic_slice" and inputs[0] in scan.whole and inputs[1:] and all(is_known[1:]):
            array, sizes = scan.whole[inputs[0]], equation.outvars[0].aval.shape
            starts = np.clip(np.array(values[1:]).T, 0, np.subtract(array.shape, sizes))
            rows = stacked_slices(array, starts, sizes)
        if rows is None:
            scan.steps.append(Step(equation, inputs, equation.outvars))
        else:
            scan.rows[equation.outvars[0]] = rows


def _key(scan: Scan, atom: Any) -> Key:
    if not isinstance(atom, core.Literal):
        return atom  # type: ignore[no-any-return]
    scan.whole[id(atom)] = atom.val
    return id(atom)


def _filled(leaves: Sequence[Any], values: Iterator[Any]) -> list[Any]:
    return [next(values) if _is_tracer(each) else each for each in leaves]


def _is_tracer(leaf: Any) -> bool:
    return isinstance(leaf, jax.core.Tracer)
