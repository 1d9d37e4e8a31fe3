"""A trial's changes as a diff of the user's own Python.

Take a trial of `one-hot-as-indexing` on this function:

    def embed(tokens, table):
        hot = jax.nn.one_hot(tokens, len(table))
        return hot @ table

1. `marks` takes the line and columns of each op that the trial replaced, and so marks `one_hot(...)` and `@`.
2. `running` traces the function again, with a copy of its code that records the value of each expression. So
   `expressions` knows that the call is to `jax.nn.one_hot`, whatever it is named here, that `hot` holds its
   result, and that `table` is a matrix.
3. Each idiom that serves the rewrite offers `Code` for a marked expression, in one or several spellings. Here
   `idioms/products` offers `table.at[tokens].get(...)`.
4. `edits` writes that into the text with the file's own aliases and quotes, and removes `hot`, which nothing
   reads any more. Steps 2 to 4 repeat on the new text until no idiom has more to offer.
5. `search` compiles the new text, checks it and times it as it would any trial. If it is wrong or slow, it
   tries the other spellings.

The text is run by lending its code objects to the functions that exist. No module is imported again, and no
file is written.
"""
