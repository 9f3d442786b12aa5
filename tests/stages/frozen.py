"""A folder with a model and its stage, as JSON text that can be laid out again anywhere."""

import base64
import ctypes
import os
import zlib
from pathlib import Path

_EARLIER_BOOT = "00000000-0000-4000-8000-000000000000"
_TEXT_FILES = ("journal", "journal.next", "commit")
_XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
_XXH3.argtypes = [ctypes.c_char_p, ctypes.c_size_t]
_XXH3.restype = ctypes.c_uint64


def freeze(folder: Path):
    """`{path: entry}` for everything below `folder`. A stage knows its source by the mtimes."""
    entries = {}
    for path in sorted(folder.rglob("*")):
        status = path.lstat()
        entry = {"mode": status.st_mode & 0o777, "mtime": status.st_mtime_ns}
        if path.is_symlink():
            entry = {"link": os.readlink(path)}
        elif path.is_file() and path.name in _TEXT_FILES:
            entry["lines"] = path.read_text().split("\n")
        elif path.is_file():
            entry["zlib"] = base64.b64encode(zlib.compress(path.read_bytes(), 9)).decode()
        entries[str(path.relative_to(folder))] = entry
    return entries


def thaw(entries, folder: Path, restarted):
    """Lays `entries` out, as if they were written in this boot or, if `restarted`, before it."""
    this_boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    boot = _EARLIER_BOOT if restarted else this_boot
    for name, entry in entries.items():
        path = folder / name
        if "link" in entry:
            path.symlink_to(entry["link"])
            continue
        if "lines" in entry:
            path.write_text("\n".join(_in_boot(line, boot) for line in entry["lines"]))
        elif "zlib" in entry:
            path.write_bytes(zlib.decompress(base64.b64decode(entry["zlib"])))
        else:
            path.mkdir()
        path.chmod(entry["mode"])
        os.utime(path, ns=(entry["mtime"], entry["mtime"]))


def records(entries):
    """The words of each line of the stage, without its checksum."""
    lines = [line for entry in entries.values() for line in entry.get("lines", [])]
    return [line.split(" ")[1:] for line in lines if " " in line]


def _in_boot(line, boot):
    if line.split(" ")[1:2] != ["boot"]:
        return line
    return line_of(f"boot {boot}")


def line_of(record):
    """A record with its checksum, as a journal has it."""
    return f"{xxh3(record.encode()) & 0xFFFFFFFF:08x} {record}"


def xxh3(data):
    return _XXH3(data, len(data))
