"""Suspension of the cyclic garbage collector while long-lived objects are allocated."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def suspend_gc() -> Iterator[None]:
    """Disable the garbage collector inside the block, and restore the caller's settings after it.

    Imports and compilers allocate about a million long-lived objects. Scanning them repeatedly
    takes a quarter of the start-up time.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        # Freezing and unfreezing promotes every object to the oldest generation without a scan.
        # It would also release the objects that the caller has frozen, so it is skipped then.
        if gc.get_freeze_count() == 0:
            gc.freeze()
            gc.unfreeze()
        gc.enable()
