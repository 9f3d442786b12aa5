"""How much of a file has disk blocks of its own."""

import fcntl
import struct
from pathlib import Path

FS_IOC_FIEMAP = 0xC020660B
FIEMAP_FLAG_SYNC = 1
FIEMAP_EXTENT_SHARED = 0x2000
# start, length, flags, extents found, room for extents
REQUEST = struct.Struct("=QQIII4x")
# offset, length, flags
EXTENT = struct.Struct("=Q8xQ16xI12x")
BATCH = 256


def unshared_bytes(path: Path) -> int:
    total, position, size = 0, 0, path.stat().st_size
    with path.open("rb") as file:
        while position < size:
            request = REQUEST.pack(position, size - position, FIEMAP_FLAG_SYNC, 0, BATCH)
            answer = bytearray(request + bytes(BATCH * EXTENT.size))
            fcntl.ioctl(file, FS_IOC_FIEMAP, answer)
            found = REQUEST.unpack_from(answer)[3]
            if found == 0:
                break
            extents = answer[REQUEST.size : REQUEST.size + found * EXTENT.size]
            for offset, length, flags in EXTENT.iter_unpack(extents):
                total += 0 if flags & FIEMAP_EXTENT_SHARED else length
                position = offset + length
    return total
