"""Control of the cyclic garbage collector while libraries load."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def allocate_permanently() -> Iterator[None]:
    """Run the block without garbage collection, and exclude the objects that exist after it from later collections.

    Use it around imports and other loading that happens once in a process. They create millions of objects that live
    to the end, and each search of those for cycles takes tenths of a second.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
