"""Gaussian-process regression that reports which observations are outliers.

The public names are declared in `__init__.pyi` and imported on first use, so that the command
line starts without importing NumPy or PyMC.
"""

from typing import Any

import lazy_loader

from gpoutlier.models.numerics.gc_control import suspend_gc

_import_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with suspend_gc():
        return _import_attribute(name)
