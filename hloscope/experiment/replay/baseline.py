"""A module from a dump, compiled and given arguments, for trials to be measured against. For the child."""

import concurrent.futures
import dataclasses
import time
from typing import Any

import jax

from hloscope import units
from hloscope._compat import jobs, mlir
from hloscope._compat.options import objection_to
from hloscope.errors import HloscopeError, IncompatibleJax, InputError
from hloscope.experiment.checking import Checker
from hloscope.experiment.inputs import Sample, samples_for
from hloscope.experiment.original import Original
from hloscope.experiment.replay import arguments, elided
from hloscope.experiment.replay.compilation import compile_subject
from hloscope.experiment.replay.guard import Limits
from hloscope.experiment.replay.subject import Subject, needs_x64, snapshot_of
from hloscope.experiment.runner import peak_bytes, run, runner_of
from hloscope.lowering.program import Program
from hloscope.progress import Progress

_OPEN_LOOP_SHARE = 0.05
"""Of the time limit, for the first call of a program whose loop may be waiting for ever."""


class Baseline(Original):
    """Its timeline starts with the dump's text, and goes on with what XLA makes of that here."""

    def __init__(
        self, subject: Subject, limits: Limits, progress: Progress, *, refereed: bool = True
    ) -> None:
        """Unless it is `refereed`, a change that puts a fault of XLA's right counts as another result."""
        progress("Reading the module", None)
        self.subject, self._refereed = subject, refereed and subject.form != "compiled"
        self.text, left_out = elided.fill(subject.text, subject.file)
        source = snapshot_of(subject.file, subject.text)
        x64 = needs_x64(source.module)
        jobs.start_backend(subject.devices, x64)
        options = {key: value for key, value in subject.options.items() if not objection_to(key, value)}
        filled = dataclasses.replace(subject, text=self.text, options=options)

        progress("Compiling the original", None)
        start = time.perf_counter()
        try:
            lowered, timeline, compiled = compile_subject(filled, source)
        except (jax.errors.JaxRuntimeError, mlir.ir.MLIRError, HloscopeError) as error:
            if isinstance(error, InputError | IncompatibleJax):
                raise
            reason = f"{error.__cause__ or error}".strip()[:1000]
            raise InputError(
                subject.file, None, f"the XLA of jax {jax.__version__} refuses it: {reason}"
            ) from None
        structs = [
            jax.ShapeDtypeStruct(each.shape, each.dtype) for each in jax.tree.leaves(lowered.args_info)
        ]
        program = Program(None, (), {}, lowered, structs, jax.sharding.get_mesh(), x64)
        super().__init__(program, timeline, compiled, time.perf_counter() - start)
        self.runner = runner_of(compiled, consumes_all=subject.form == "compiled")

        self.notes += subject.notes
        if left_out:
            self.notes.append(
                f"The text leaves out the values of {units.count(left_out, 'constant')}, so MADE-UP values "
                "were used and the results are not your program's. Dump with --xla_dump_large_constants=true."
            )
        if unknown := sorted(subject.options.keys() - options.keys()):
            self.notes.append(f"It was compiled with {', '.join(unknown)}, which this XLA does not take.")
        if self.has_open_loops:
            self.notes.append("A loop's trip count depends on the generated inputs, and so do these times.")
        if 2 * (needed := peak_bytes(compiled) or 0) > limits.bytes:
            sizes = f"twice {units.byte_size(needed)}, and the limit is {units.byte_size(limits.bytes)}"
            raise InputError(subject.file, None, f"replaying it needs too much memory: {sizes}")
        progress("Running the original", None)
        self._choose_inputs(structs, limits)

    def samples(self, progress: Progress) -> list[Sample]:
        # Finding the samples on which a loop ends takes the StableHLO, and a compiled module has none.
        if self.subject.form == "compiled" and self.has_open_loops:
            first, *rest = samples_for(self.inputs)[:1]
        else:
            first, *rest = super().samples(progress)
        return [dataclasses.replace(first, name="generated inputs"), *rest]

    def checker(self, progress: Progress) -> Checker:
        if not self._refereed and self._checker is None:
            self._checker = Checker(self.runner, self.inputs, self.samples(progress))
        return super().checker(progress)

    def _choose_inputs(self, structs: list[Any], limits: Limits) -> None:
        """An output that is NaN whatever the program does would make every change look right."""
        shardings = jax.tree.leaves(self.compiled.input_shardings, is_leaf=lambda each: each is None)
        seconds = limits.seconds * (_OPEN_LOOP_SHARE if self.has_open_loops else 1)
        pool, least = concurrent.futures.ThreadPoolExecutor(1), 2.0
        for values in arguments.candidates(structs, self.timeline[0].module, self.has_open_loops):
            inputs = [jax.device_put(*each) for each in zip(values, shardings, strict=True)]
            try:
                share = arguments.share_not_finite(pool.submit(run, self.runner, inputs).result(seconds))
            except TimeoutError:
                raise HloscopeError(
                    f"On generated inputs the original had not finished after {seconds:.0f} s. A loop may be "
                    "waiting for a value that only real inputs give; use hloscope.capture with those."
                ) from None
            if share < least:
                least, self.inputs = share, inputs
            if not share:
                return
        self.notes.append(
            f"On generated inputs {least:.1%} of the outputs are NaN or infinite, which may hide a fault."
        )
