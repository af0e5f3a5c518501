"""Runs tests against a mutant, each in a process of its own, until one of them catches it."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from weave import Mutant
from workshop import OUTPUT, ROOT

C_PROGRAMS = [ROOT / "build/c/plain" / f"test-{suite}" for suite in ("c", "cpp", "hosts")]
LISTED = Path(__file__).with_name("equivalent.txt").read_text().splitlines()
EQUIVALENT = {line for line in LISTED if line and not line.startswith("#")}
# Which test caught what. It only orders the tests, so a stale one costs nothing but time.
MEMORY = OUTPUT / "catchers.json"
# Some catches need a race to go one way.
TRIES_TO_REPEAT = 20
# Equivalent mutants run only to show that nothing is caught falsely, and skip tests this slow.
SLOW = 5
# Far more than any test starts, and far fewer than would use up the process IDs.
MORE_THREADS = 3000


@dataclass
class Test:
    program: str | Path
    name: str
    seconds: float = 0
    reached: set[int] = field(default_factory=set)

    def __str__(self) -> str:
        return f"{Path(self.program).name} {self.name}"

    def run(self, programs: dict[str, Path], limit: float, **settings: str) -> str:
        """Says whether it `passes`, `fails`, `hangs` or `swarms` with threads."""
        if self.program in C_PROGRAMS:
            command, settings["LD_PRELOAD"] = [self.program, self.name], str(programs["library"])
        else:
            command = [programs[self.program], "--exact", self.name]
        # Some mutants allocate without end.
        with subprocess.Popen(
            ["prlimit", f"--as={4 << 30}", "--core=0", *command],
            cwd=ROOT,
            env=os.environ | {"MALLOC_ARENA_MAX": "2", "RUST_BACKTRACE": "0"} | settings,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            trouble = await_end(process.pid, limit)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        return trouble or ("fails" if process.returncode else "passes")


def threads_on_machine() -> int:
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])


def await_end(pid: int, limit: float) -> str | None:
    """Says why it gave up, if it did. No resource limit bounds the threads of root."""
    deadline, most_threads = time.monotonic() + limit, threads_on_machine() + MORE_THREADS
    with os.fdopen(os.pidfd_open(pid)) as ending:
        while not select.select([ending], [], [], 0.05)[0]:
            if threads_on_machine() > most_threads:
                return "swarms"
            if time.monotonic() > deadline:
                return "hangs"
    return None


def rust_tests(programs: dict[str, Path]) -> list[Test]:
    return [
        Test(program, name)
        for program in programs.keys() - {"library"}
        for name in re.findall(r"(\S+): test", run_for_text(programs[program], "--list"))
    ]


def c_tests() -> list[Test]:
    return [
        Test(program, name)
        for program in C_PROGRAMS
        for name in re.findall(r"^ok (\S+)", run_for_text(program), re.MULTILINE)
    ]


def run_for_text(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True, stderr=subprocess.DEVNULL)


class Judge:
    def __init__(self, programs: dict[str, Path], flags: dict[Mutant, int], tests: list[Test]):
        self.programs, self.flags, self.tests = programs, flags, tests
        self.catchers = json.loads(MEMORY.read_text()) if MEMORY.exists() else {}
        self.catches: defaultdict[object, Counter[str]] = defaultdict(Counter)

    def survey(self, test: Test) -> None:
        """Runs a test with no mutant, to learn how long it takes and what it reaches."""
        with tempfile.NamedTemporaryFile() as reached:
            reached.truncate(1 << 16)
            start = time.monotonic()
            result = test.run(self.programs, 600, OXPOOL_REACHED=reached.name)
            test.seconds = time.monotonic() - start
            test.reached = {flag for flag, is_set in enumerate(reached.read()) if is_set}
        if result != "passes":
            sys.exit(f"{test} {result} with no mutant")

    def catcher(self, mutant: Mutant, built_alone: dict[str, Path] | None = None) -> str | None:
        """The test that catches it, and how."""
        nearby, in_file = self.catches[mutant.file, mutant.body], self.catches[mutant.file]

        def promise(test: Test) -> tuple[bool, float]:
            likelihood = 1 + 50 * nearby[str(test)] + 5 * min(in_file[str(test)], 4)
            return self.catchers.get(mutant.key) == str(test), likelihood / (test.seconds + 0.02)

        reaching = [t for t in self.tests if built_alone or self.flags.get(mutant) in t.reached]
        if mutant.key in EQUIVALENT:
            reaching = [test for test in reaching if test.seconds < SLOW]
        for test in sorted(reaching, key=promise, reverse=True):
            if result := self.catch(test, mutant, built_alone or self.programs):
                self.catchers[mutant.key] = str(test)
                nearby[str(test)] += 1
                in_file[str(test)] += 1
                return f"{test} {result}"
        return None

    def catch(self, test: Test, mutant: Mutant, programs: dict[str, Path]) -> str | None:
        """A catch must repeat, and the test must pass between without the mutant. Otherwise a
        neighbour that took all the CPU or memory would make a survivor look caught."""
        limit, chosen = 0.3 + 5 * test.seconds, {"OXPOOL_MUTANT": str(mutant.number)}
        if test.run(programs, limit, **chosen) == "passes":
            return None
        for _ in range(TRIES_TO_REPEAT):
            if test.run(self.programs, limit) != "passes":
                continue
            if (result := test.run(programs, 1 + 3 * limit, **chosen)) != "passes":
                return result
            if test.seconds > 0.5:
                break
        return None

    def remember(self) -> None:
        MEMORY.write_text(json.dumps(self.catchers, indent=0))
