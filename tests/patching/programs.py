"""Writes a program to a file and runs it, since a patch is made of the text that Python read."""

import runpy
import subprocess
from pathlib import Path

import jax
import numpy as np

import hloscope
from benchmarks.cases.case import arguments
from hloscope.experiment.original import Original
from hloscope.patching.drafts import Drafter
from hloscope.programs.function import FunctionProgram
from hloscope.progress import silent

IMPORTS = "import jax\nimport jax.numpy as jnp\nimport numpy as np\nfrom jax import lax\n\n\n"


def loaded(text, name="model.py"):
    """Returns the `f` of a new file in the working directory."""
    Path(name).write_bytes(text.encode())
    return runpy.run_path(str(Path(name).resolve()))["f"]


def drafter_of(f, args, *changes):
    """A string stands for the rewrite of that name."""
    changes = [hloscope.Rewrite(each) if isinstance(each, str) else each for each in changes]
    return Drafter(Original(FunctionProgram(f, args, {})), changes, silent)


def text_of(draft):
    return next(each.text for each in draft.files.values() if Path(each.name).parent == Path.cwd())


def trial_of(f, *changes, shapes=((300, 300), (300, 300), (300,)), **settings):
    return hloscope.capture(f, *arguments(*shapes)()).apply(*changes, **settings)


def git_apply(diff):
    subprocess.run(["git", "apply"], input=diff.encode(), check=True, capture_output=True)


def assert_agree(ours, theirs):
    for a, b in zip(*map(jax.tree.leaves, (ours, theirs)), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4 * np.abs(np.nan_to_num(b)).max())
