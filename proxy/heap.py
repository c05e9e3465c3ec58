"""What a long-lived process asks of glibc's allocator."""

import ctypes
import platform
import sys

_GLIBC = ctypes.CDLL(None) if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def reuse_freed_memory() -> None:
    """glibc hands a freed body's pages back at once, and faulting them in again is a fifth of a large call's CPU."""
    if _GLIBC:
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 16 << 20)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 8 << 20)


def give_back_freed_memory() -> None:
    """By itself glibc returns only the top of a heap, so the pages of a closed session's messages would stay."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
        # That spares the top of this thread's heap, which only a large `free` trims.
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 0)
        bytearray(128 << 10)
        reuse_freed_memory()
