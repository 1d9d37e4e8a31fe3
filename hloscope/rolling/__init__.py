"""Rolls the like blocks that a Python loop leaves in a program into one `lax.scan`, which compiles once.

Take the gradient of a function that holds this loop:

    for number in range(48):
        h = block(h, weights[number])

`intercepting.py` gives the function other code while it is traced (`syntax.py`), which hands the body to
`loops.py`. That traces the body with a number that stands for all 48, sees that `h` is carried and that
`weights[number]` is a row, and makes a scan of it (`scanning.py`). JAX derives the backward loop from that.

A lookup that needs the number itself, such as `weights[f"layer{number}"]`, is done for all trips first, and
its results are stacked. A body that needs more than that is traced 48 times, and `repeats.py` rolls the like
blocks in its jaxpr. It can do the same for the jaxpr of a whole function, where the forward and the backward
blocks become a loop each. That needs no source, but saves no time in tracing.
"""
