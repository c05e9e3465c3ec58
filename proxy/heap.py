"""What a long-lived process asks of glibc's allocator."""

import platform
import sys


def give_back_freed_memory() -> None:
    """By itself glibc returns only the top of a heap, so the pages of a closed session's messages would stay."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        import ctypes

        ctypes.CDLL(None).malloc_trim(0)
