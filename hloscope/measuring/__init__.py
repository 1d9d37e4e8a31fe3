"""Measures a script that knows nothing of hloscope.

Take a script that calls `step` a thousand times. `launch` runs it as Python would, and starts a `Recorder`
once it has imported jax. The recorder counts each call in a hook, for a few microseconds. A few calls are
watched: the script waits for them, and they are timed or traced. The time of `step` is then a thousand times
their mean. A `Sampler` sees which line the script is on while XLA has nothing to do.

The recorder writes its record into the dump again and again, so a script that is killed leaves one too.
After the script, `finishing` makes profiles of the traces, and drops the passes that are not worth reading.
"""
