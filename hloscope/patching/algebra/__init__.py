"""Products of arrays in the user's source: `reading` finds their factors, and `writing` their cheapest form.

`hloscope.rewrites.algebra` does the same for ops. This works on expressions, so that the factors stay in the
user's words, and the result holds for other shapes too.
"""
