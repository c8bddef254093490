"""Faster start-up and exit for processes that nmtflow controls entirely."""

import atexit
import gc


def configure_garbage_collector() -> None:
    """Run the cyclic garbage collector less often, and skip its collection at exit.

    With the default settings, scanning the objects of torch or Numba takes a third of the run time
    of a short job.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
