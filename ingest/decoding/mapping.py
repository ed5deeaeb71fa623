"""Map a file into memory without keeping it open, so that a load can hold any number of files."""

import ctypes
import mmap
import os
import sys
from collections.abc import Callable
from functools import cache

import numpy as np

_MAP_FIXED = 0x10  # On Linux, macOS and the BSDs. The `mmap` module does not have it.


def map_file(descriptor: int, size: int) -> mmap.mmap:
    """Map a file's first `size` bytes for reading. The map outlives the descriptor."""
    if sys.platform == "win32":  # A map holds a handle, of which there is no shortage.
        return mmap.mmap(descriptor, size, access=mmap.ACCESS_READ)
    if sys.version_info >= (3, 13):
        return mmap.mmap(descriptor, size, access=mmap.ACCESS_READ, trackfd=False)
    return _map_untracked(descriptor, size)


def _map_untracked(descriptor: int, size: int) -> mmap.mmap:
    """Do what `trackfd=False` does. Before that, `mmap` kept a duplicate of every descriptor.

    It reserves addresses that belong to no file, and has the system put the file in their place.
    The object that is returned unmaps them when it is freed, as usual.
    """
    reserved = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
    address = np.frombuffer(reserved, np.uint8).ctypes.data
    flags = mmap.MAP_SHARED | _MAP_FIXED
    if _system_mmap()(address, size, mmap.PROT_READ, flags, descriptor, 0) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return reserved


@cache
def _system_mmap() -> Callable[..., int | None]:
    function = ctypes.CDLL(None, use_errno=True).mmap
    function.restype = ctypes.c_void_p
    function.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    return function
