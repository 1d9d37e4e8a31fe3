"""Every call into jax and jaxlib that is private or depends on their version. Start with `private.py`."""
