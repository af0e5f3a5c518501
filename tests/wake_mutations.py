"""Removes each fence and recheck of the wake protocols in turn, and expects loom to notice."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "target" / "wake-mutations"

# The file, what is removed, and what stands in its place.
MUTATIONS = {
    "a submitter wakes a sleeper": (
        "engine/admission.rs",
        "self.call_searcher(&mut control)",
        "None::<std::task::Waker>",
    ),
    "the last searcher wakes a successor": (
        "engine/idle.rs",
        "self.runnable() > 0 || control",
        "control",
    ),
    "a worker looks at the deques before it sleeps": (
        "engine/idle.rs",
        "> 0 || control.deques.watch()",
        "> 0",
    ),
    "a drained pool wakes its sleepers": (
        "engine/idle.rs",
        "newly_timed || drained ||",
        "newly_timed ||",
    ),
    "a watcher of the deques fences": ("engine/forks.rs", "fence(SeqCst);", ""),
    "a watcher of the deques looks again": (
        "engine/forks.rs",
        "fence(SeqCst);\n        self.have_forks()",
        "fence(SeqCst); false",
    ),
    "a forker fences": ("fork_join/deque.rs", "fence(SeqCst);\n        self.wanted", "self.wanted"),
    "a thief fences": ("fork_join/deque.rs", "fence(SeqCst);\n        let present", "let present"),
    "a deep thief fences every thread": ("fork_join/deque.rs", "asymmetric::heavy();", ""),
    "a pop keeps its order": (
        "fork_join/deque.rs",
        "asymmetric::light();\n        if newest",
        "if newest",
    ),
    "a waiter looks again once it is listed": (
        "engine/waiting.rs",
        "self.poll(self.deques().as_ref());",
        "None;",
    ),
    "a blocked submitter looks again before it sleeps": (
        "engine/rejection.rs",
        "if self.engine.route_for(&mut locked.control, cell) != Route::Full",
        "if false",
    ),
    "it also looks whether the policy has changed": (
        "engine/rejection.rs",
        "locked.control.rule_changes != rule_changes",
        "false",
    ),
    "a blocked submitter passes its offer on": (
        "engine/rejection.rs",
        "self.0.lock().control.offers -= 1",
        "self.0.control.lock().offers -= 1",
    ),
    "wait_idle waits for the last future": (
        "engine/lifecycle.rs",
        "back_off(|| self.searchers.all_settled());",
        "",
    ),
    "a slot is freed before a future settles": (
        "engine/worker.rs",
        "!dispatch.room_matters",
        "true",
    ),
    "a plain task ends a loan": ("engine/admission.rs", " || control.has_loan {", " {"),
    "a caller keeps its order": ("engine/shortcut.rs", "asymmetric::light();", ""),
    "a reader of the callers' counts fences": ("engine/shortcut.rs", "asymmetric::heavy();", ""),
    "it waits for a slot that is in use": (
        "engine/shortcut.rs",
        "back_off(|| !slot.in_use.load(Acquire));",
        "",
    ),
    "a worker closes the shortcut": ("engine/locked.rs", "|| control.shortcut.is_open", ""),
}


def loom_fails() -> bool:
    command = ["make", "-C", str(COPY), "test-loom", "LOOM_WARNINGS=-Awarnings"]
    built = subprocess.run([*command, "LOOM_ARGS=--no-run"], capture_output=True, text=True)
    if built.returncode:
        sys.exit(built.stderr)
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, start_new_session=True, **output) as models:
        # One failure is enough, and the other models take a minute.
        if any(line.endswith("FAILED\n") for line in models.stdout):
            os.killpg(models.pid, signal.SIGKILL)
    return models.returncode != 0


def main(chosen: list[str]) -> int:
    ignored = shutil.ignore_patterns(".*", "target", "build", "dist")
    for sources in ("src", "tests"):
        shutil.rmtree(COPY / sources, ignore_errors=True)
    shutil.copytree(ROOT, COPY, ignore=ignored, copy_function=shutil.copy, dirs_exist_ok=True)
    if loom_fails():
        sys.exit("the models fail with nothing removed")
    survivors = 0
    for step in chosen or MUTATIONS:
        name, old, new = MUTATIONS[step]
        path = COPY / "src" / name
        source = path.read_text()
        if source.count(old) != 1:
            sys.exit(f"{name} does not have exactly one {old!r}")
        path.write_text(source.replace(old, new))
        is_noticed = loom_fails()
        path.write_text(source)
        survivors += not is_noticed
        print("noticed " if is_noticed else "SURVIVED", step, flush=True)
    return min(survivors, 1)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
