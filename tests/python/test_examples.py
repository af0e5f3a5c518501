import subprocess
import sys
import zlib

import pytest

from helpers import PATIENCE, ROOT

CONTENTS = {"empty": b"", "größe.txt": b"text", "a/b/large": bytes(range(256)) * 1000}


def example(name, *args):
    command = [sys.executable, ROOT / "examples" / "python" / name, *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


def write(root, contents):
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


@pytest.fixture
def tree(tmp_path):
    write(tmp_path, CONTENTS)
    (tmp_path / "link").symlink_to(tmp_path / "a")
    (tmp_path / "file-link").symlink_to(tmp_path / "größe.txt")
    return tmp_path


def test_checksum(tree):
    write(tree, {".git/skipped": b"1", "a/target/skipped": b"2", ".mypy_cache/skipped": b"3"})
    *totals, statistics = example("checksum.py", tree).stdout.splitlines()
    assert totals == [
        "files: 3",
        f"bytes: {sum(map(len, CONTENTS.values()))}",
        f"checksum: {sum(map(zlib.crc32, CONTENTS.values())):016x}",
    ]
    assert "completed=3" in statistics


def test_tree_size(tree):
    assert f"bytes: {sum(map(len, CONTENTS.values()))}\n" in example("tree_size.py", tree).stdout


@pytest.mark.parametrize("name", ["checksum.py", "tree_size.py"])
def test_a_missing_directory_is_named(tmp_path, name):
    done = example(name, tmp_path / "missing")
    assert done.returncode != 0 and "missing" in done.stderr and "Traceback" not in done.stderr


def test_heartbeat():
    output = example("heartbeat.py").stdout
    assert "heartbeat 2\n" in output and "attempt 4: connected\n" in output
