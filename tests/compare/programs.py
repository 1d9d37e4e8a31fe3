"""Random HLO modules, and the harmless and the real edits of a module's text."""

import itertools
import random
import re

from hloscope.formats.reader import ModuleReader

ARRAY = "f32[4,4]{1,0}"
STATE = f"({ARRAY}, {ARRAY})"


def read(text):
    return ModuleReader().read_text(text, "test.hlo")


def entry(*lines, header="HloModule m", before=""):
    body = "".join(f"  {line}\n" for line in lines)
    return read(f"{header}\n\n{before}ENTRY main {{\n{body}}}\n")


class Generator:
    """Few opcodes, one shape and few constants, so that much of a module looks alike."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.ids = itertools.count()
        self.computations = []
        self.reducers = []

    def module(self, sizes):
        self.computation(self.random.randint(1, 4), self.random.randint(*sizes), depth=2, prefix="ENTRY ")
        return "HloModule random\n\n" + "\n".join(self.computations)

    def emit(self, lines, shape, opcode, operands, attributes=""):
        name = f"%{opcode}.{next(self.ids)}"
        scope = f"jit(f)/layer{self.random.randint(0, 2)}/{opcode}"
        metadata = f', metadata={{op_name="{scope}"}}' if self.random.random() < 0.7 else ""
        lines.append(f"{name} = {shape} {opcode}({', '.join(operands)}){attributes}{metadata}")
        return name

    def finish(self, lines, prefix=""):
        name = f"%computation.{next(self.ids)}"
        lines[-1] = "ROOT " + lines[-1]
        self.computations.append(f"{prefix}{name} {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n")
        return name

    def computation(self, arity, size, depth, prefix=""):
        lines = []
        values = [self.emit(lines, ARRAY, "parameter", [str(number)]) for number in range(arity)]
        self.grow(lines, values, size, depth)
        self.emit(lines, ARRAY, "add", [values[-1], self.random.choice(values)])
        return self.finish(lines, prefix)

    def grow(self, lines, values, size, depth):
        for _ in range(size):
            x, y = self.random.choice(values[-3:]), self.random.choice(values)
            kinds = (
                ["binary"] * 5 + ["unary", "constant", "select", "reduce"] + ["fusion", "while"] * (depth > 0)
            )
            values.append(getattr(self, "_" + self.random.choice(kinds))(lines, x, y, depth - 1))

    def _binary(self, lines, x, y, depth):
        return self.emit(lines, ARRAY, self.random.choice(["add", "subtract", "multiply"]), [x, y])

    def _unary(self, lines, x, y, depth):
        return self.emit(lines, ARRAY, "negate", [x])

    def _constant(self, lines, x, y, depth):
        scalar = self.emit(lines, "f32[]", "constant", [self.random.choice("012")])
        return self.emit(lines, ARRAY, "broadcast", [scalar], ", dimensions={}")

    def _select(self, lines, x, y, depth):
        mask = self.emit(lines, "pred[4,4]{1,0}", "compare", [x, y], ", direction=LT")
        return self.emit(lines, ARRAY, "select", [mask, x, y])

    def _reduce(self, lines, x, y, depth):
        if not self.reducers or self.random.random() < 0.5:
            body = []
            self.emit(body, "f32[]", "add", [self.emit(body, "f32[]", "parameter", [n]) for n in "01"])
            self.reducers.append(self.finish(body))
        zero = self.emit(lines, "f32[]", "constant", ["0"])
        attributes = f", dimensions={{0}}, to_apply={self.random.choice(self.reducers)}"
        total = self.emit(lines, "f32[4]{0}", "reduce", [x, zero], attributes)
        return self.emit(lines, ARRAY, "broadcast", [total], ", dimensions={1}")

    def _fusion(self, lines, x, y, depth):
        body = self.computation(2, self.random.randint(0, 5), 0)
        return self.emit(lines, ARRAY, "fusion", [x, y], f", kind=kLoop, calls={body}")

    def _while(self, lines, x, y, depth):
        test, body = [], []
        self.emit(test, STATE, "parameter", ["0"])
        self.emit(test, "pred[]", "constant", ["false"])
        state = self.emit(body, STATE, "parameter", ["0"])
        values = [self.emit(body, ARRAY, "get-tuple-element", [state], f", index={n}") for n in "01"]
        self.grow(body, values, self.random.randint(1, 6), depth)
        self.emit(body, STATE, "tuple", values[-2:])
        attributes = f", condition={self.finish(test)}, body={self.finish(body)}"
        loop = self.emit(lines, STATE, "while", [self.emit(lines, STATE, "tuple", [x, y])], attributes)
        return self.emit(lines, ARRAY, "get-tuple-element", [loop], ", index=0")


def random_module(seed, sizes=(3, 60)):
    return Generator(seed).module(sizes)


def rename(text, rng):
    """Deals the same names out again, so that each misleads."""
    names = sorted(set(re.findall(r"%[\w.\-]+", text)))
    new = dict(zip(names, rng.sample(names, len(names)), strict=True))
    return re.sub(r"%[\w.\-]+", lambda name: new[name[0]], text)


def reorder(text, rng):
    def shuffle(block):
        lines = block[0].splitlines(keepends=True)
        return "".join(rng.sample(lines, len(lines)))

    return re.sub(r"(?m)(?:^  .*\n)+", shuffle, text)


def strip_metadata(text, rng):
    return re.sub(r', metadata=\{(?:[^}"]|"(?:[^"\\]|\\.)*")*\}', "", text)


HARMLESS = [rename, reorder, strip_metadata]

EDITS = {
    "operands": (r" subtract\((%[\w.\-]+), (?!\1\))(%[\w.\-]+)\)", r" subtract(\2, \1)"),
    "constant": (r"(= f32\[\] constant)\([^)]*\)", r"\1(12.5)"),
    "layout": (r"(= \w+\[\d+,\d+\])\{1,0\}", r"\1{0,1}"),
    "direction": (r"direction=(?:LT|EQ|GE)", "direction=GT"),
    "opcode": (r" multiply\(", " maximum("),
    "dimensions": (r"dimensions=\{1\}", "dimensions={0}"),
}


def edit(text, kind, rng):
    """One real edit at a random place, or None if the text has no place for it."""
    pattern, replacement = EDITS[kind]
    places = list(re.finditer(pattern, text))
    if not places:
        return None
    place = rng.choice(places)
    return text[: place.start()] + place.expand(replacement) + text[place.end() :]
