"""Checksums every file under a directory, on an elastic, bounded pool.

Usage: checksum.py [DIRECTORY]
"""

import dataclasses
import os
import sys
import zlib
from collections.abc import Iterator

import oxpool

SKIPPED = {".git", "target", "build", ".venv", "__pycache__"}
CHUNK_BYTES = 1 << 16


def regular_files(root: str, errors: list[OSError]) -> Iterator[str]:
    directories = [root]
    while directories:
        try:
            with os.scandir(directories.pop()) as entries:
                for entry in entries:
                    if entry.is_file(follow_symlinks=False):
                        yield entry.path
                    elif entry.is_dir(follow_symlinks=False) and not is_skipped(entry.name):
                        directories.append(entry.path)
        except OSError as error:
            errors.append(error)


def is_skipped(name: str) -> bool:
    return name in SKIPPED or name.endswith("_cache")


def measure(path: str) -> tuple[int, int] | OSError:
    """The file's size and CRC-32. Reading and summing both release the GIL."""
    size = crc = 0
    try:
        with open(path, "rb", buffering=0) as file:
            while chunk := file.read(CHUNK_BYTES):
                size, crc = size + len(chunk), zlib.crc32(chunk, crc)
    except OSError as error:
        return error
    return size, crc


def main(root: str) -> int:
    if not os.path.isdir(root):
        print(f"checksum: {root!r} is not a directory", file=sys.stderr)
        return 2
    errors: list[OSError] = []
    files = total_bytes = checksum = 0
    with oxpool.ThreadPool(core_workers=2, max_workers=8, queue_capacity=64) as pool:
        for outcome in pool.map_unordered(measure, regular_files(root, errors), buffersize=1024):
            if isinstance(outcome, OSError):
                errors.append(outcome)
            else:
                files += 1
                total_bytes += outcome[0]
                checksum = (checksum + outcome[1]) % 2**64

    print(f"files: {files}\nbytes: {total_bytes}\nchecksum: {checksum:016x}")
    stats = dataclasses.asdict(pool.stats())
    print("pool:", *(f"{name}={value}" for name, value in stats.items() if value is not None))
    for error in errors:
        print(f"checksum: {error}", file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    sys.exit(main(sys.argv[1] if len(sys.argv) == 2 else "."))
