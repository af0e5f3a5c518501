"""Runs the tests on every supported Python that it finds, and then tries each way to install.

Usage: every_version.py [MORE_INTERPRETERS]. Run it through `make test-python-all`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from helpers import ROOT

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"]
ASK_VERSION = "import sys, ensurepip; print('%d.%d' % sys.version_info[:2] + sys.abiflags)"


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def find_interpreters(given):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    on_path = [shutil.which(f"python{version}") for version in VERSIONS]
    found = {}
    for python in filter(None, [*given, *pyenv.glob("versions/3.*/bin/python"), *on_path]):
        try:
            version = output_of(python, "-c", ASK_VERSION, stderr=subprocess.DEVNULL).strip()
        except (OSError, subprocess.CalledProcessError):
            if python in given:
                sys.exit(f"{python} is not a Python that can make a virtual environment")
            continue
        found.setdefault(version, python)
    return found


def check_version(version, python):
    settings = f"PYTHON={python}", f"VENV=target/python/venv-{version}"
    subprocess.run(["make", "test-python", *settings], cwd=ROOT, check=True)


def install_sources(scratch):
    maturin = Path(sys.executable).with_name("maturin")
    output_of(maturin, "sdist", "--out", scratch, cwd=ROOT)
    return {
        "wheel": next(Path(sys.prefix, "wheel").glob("*.whl")),
        "sdist": next(scratch.glob("*.tar.gz")),
        "git": f"git+{ROOT.as_uri()}",
    }


def check_install(source, directory):
    """Installs into a fresh environment, and runs the demo outside the checkout."""
    venv.create(directory, with_pip=True)
    python = directory / "bin" / "python"
    output_of(python, "-m", "pip", "install", "--disable-pip-version-check", source, cwd=directory)
    demo = shutil.copy(ROOT / "examples" / "python" / "checksum.py", directory)
    got, expected = (
        output_of(interpreter, demo, ROOT / "examples", cwd=directory).splitlines()[:3]
        for interpreter in (python, sys.executable)
    )
    assert got == expected, (got, expected)


def verdict(check, *args):
    try:
        check(*args)
    except (subprocess.CalledProcessError, AssertionError) as error:
        return f"FAILED: {error}"
    return "passed"


def main(given):
    found = find_interpreters(given)
    verdicts = {
        version: verdict(check_version, version, found[version])
        if version in found
        else "not found"
        for version in VERSIONS
    }
    with tempfile.TemporaryDirectory() as scratch:
        for route, source in install_sources(Path(scratch)).items():
            verdicts[route] = verdict(check_install, source, Path(scratch, route))
    for name, outcome in verdicts.items():
        print(f"{name}: {outcome}")
    return any(outcome.startswith("FAILED") for outcome in verdicts.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
