"""Shows hloscope a jax in which one thing is gone or altered, while JAX itself goes on seeing the real one.

That is how a new release looks: it agrees with itself, and only its callers break.
"""

import contextlib
import inspect
import pkgutil
import sys

MISSING = object()


def removed(name, value):
    raise AttributeError(name)


def altered(name, value):
    """A function gets other parameters, and any other value gets another type."""

    def with_other_parameters(*, a_new_parameter):
        raise AssertionError("no caller knows of the new parameter")

    return with_other_parameters if callable(value) else None


class _Changed:
    """A class attribute that applies `change` to the real value whenever hloscope is the one who reads it."""

    def __init__(self, name, real, change):
        self.name, self.real, self.change = name, real, change

    def __get__(self, instance, owner):
        if instance is None:
            return self
        if self.real is MISSING or (self.name in getattr(instance, "__dict__", ()) and not self.is_slot):
            if self.name not in vars(instance):
                raise AttributeError(self.name)
            value = vars(instance)[self.name]
        else:
            value = self.real.__get__(instance, owner) if hasattr(self.real, "__get__") else self.real
        is_ours = sys._getframe(1).f_globals["__name__"].startswith("hloscope.")
        return self.change(self.name, value) if is_ours else value

    def __set__(self, instance, value):
        if self.is_slot:
            self.real.__set__(instance, value)
        else:
            vars(instance)[self.name] = value

    @property
    def is_slot(self):
        return inspect.isdatadescriptor(self.real)


@contextlib.contextmanager
def changed(target, change):
    """`target` is the dotted name of an attribute of a module or a class."""
    path, _, name = target.rpartition(".")
    owner = pkgutil.resolve_name(path)
    if inspect.ismodule(owner):
        getattr(owner, name)
        kind = type(owner)
        owner.__class__ = type("Module", (kind,), {name: _Changed(name, MISSING, change)})
        try:
            yield
        finally:
            owner.__class__ = kind
        return
    own = vars(owner).get(name, MISSING)
    setattr(owner, name, _Changed(name, inspect.getattr_static(owner, name, MISSING), change))
    try:
        yield
    finally:
        delattr(owner, name) if own is MISSING else setattr(owner, name, own)
