"""Sums the sizes of the files in a directory tree, with a fork for each subdirectory.

Tasks that wait for their subtasks like this would deadlock the standard library's executor.

Usage: tree_size.py [DIRECTORY]
"""

import os
import sys

import oxpool


def tree_size(pool: oxpool.ThreadPool, directory: str) -> int:
    size = 0
    subtrees: list[oxpool.Future[int]] = []
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                subtrees.append(pool.fork(tree_size, pool, entry.path))
            elif entry.is_file(follow_symlinks=False):
                size += entry.stat().st_size
    # Newest first, since idle workers steal the oldest.
    return size + sum(subtree.result() for subtree in reversed(subtrees))


def main(root: str) -> None:
    with oxpool.ThreadPool.fork_join() as pool:
        try:
            print(f"bytes: {pool.submit(tree_size, pool, root).result()}")
        except OSError as error:
            sys.exit(f"tree_size: {error}")
    print(f"steals: {pool.stats().steals}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else ".")
