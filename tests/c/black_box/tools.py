"""Building and running programs as a user of the installed library would."""

import atexit
import functools
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
PROGRAMS = HERE / "programs"
WATCHDOG_SECONDS = 600
STRICT = ["-Wall", "-Wextra", "-Werror"]
CC = [*shlex.split(os.environ["CC"]), *STRICT]
CXX = [*shlex.split(os.environ["CXX"]), *STRICT, "-std=c++17"]


def attempt(*command, **variables):
    environment = {**os.environ, "MAKEFLAGS": "", **variables}
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=WATCHDOG_SECONDS
    )


def run(*command, **variables):
    result = attempt(*command, **variables)
    assert result.returncode == 0, f"{command}: {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout


def scratch():
    """A new directory outside the checkout."""
    directory = Path(tempfile.mkdtemp(prefix="oxpool-"))
    atexit.register(shutil.rmtree, directory)
    return directory


@functools.cache
def prefix():
    """An installed tree. It was staged with DESTDIR and then moved, so it has to be relocatable."""
    stage = scratch()
    run("make", "-C", ROOT, "install", "PREFIX=/opt/oxpool", f"DESTDIR={stage}")
    return (stage / "opt/oxpool").rename(stage / "moved")


def shared_link(tree=None):
    tree = tree or prefix()
    return [f"-I{tree}/include", f"-L{tree}/lib", "-loxpool", f"-Wl,-rpath,{tree}/lib"]


def static_link():
    return [f"-I{prefix()}/include", prefix() / "lib/liboxpool.a", "-lpthread", "-ldl", "-lm"]


def build(source, *flags):
    output = scratch() / source.stem
    run(*(CXX if source.suffix == ".cpp" else CC), source, "-o", output, *flags)
    return output


def exports(*arguments):
    lines = run("nm", "--defined-only", "--extern-only", *arguments).splitlines()
    return sorted(fields[2] for fields in map(str.split, lines) if len(fields) == 3)


def check_merge_sort(program, *, is_shared, **variables):
    assert "2000000 of 2000000 keys in place" in run(program, **variables)
    assert ("[liboxpool.so.0]" in run("readelf", "--dynamic", program)) == is_shared


def check_cmake_consumer(*definitions):
    source = shutil.copytree(HERE / "consumer", scratch() / "consumer")
    for example in ("c/merge_sort.c", "c/expect.h", "cpp/tour.cpp"):
        shutil.copy(ROOT / "examples" / example, source)
    output = source / "build"
    run(os.environ["CMAKE"], "-S", source, "-B", output, *definitions)
    run(os.environ["CMAKE"], "--build", output, "--parallel", "2")
    check_merge_sort(output / "merge_sort-oxpool", is_shared=True)
    check_merge_sort(output / "merge_sort-static", is_shared=False)
    assert "answer: 42" in run(output / "tour")
