"""The ways to write changes as Python. `hloscope.patching.idiom` says how to add one."""
