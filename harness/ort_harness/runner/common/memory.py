"""This process's memory, in bytes."""

import gc

from .system import native

resident, peak, forget_peak = native.resident, native.peak, native.forget_peak
allocated, grow_by_small_pages = native.allocated, native.grow_by_small_pages


def in_use() -> int:
    """As exactly as the system says, after garbage is collected."""
    gc.collect()
    return native.in_use()
