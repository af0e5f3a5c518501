"""A pool's threads and hooks, and what becomes of them at a fork and at exit."""

import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import _native
from ._errors import ErrorHandler, Function, log_failure, log_stuck
from ._options import check_block_timeout

# Weak references in a plain set, which can be copied while other threads change it.
_crews: set["weakref.ref[Crew]"] = set()
# Re-entrant, since a signal handler or a finalizer may use a pool at any point.
_process_lock = threading.RLock()


class Crew:
    """What a pool shares with its threads. They keep this alive, but not the pool."""

    def __init__(
        self,
        shape: tuple[Any, ...],
        options: Mapping[str, Any],
        *,
        check_callable: bool,
        rename_worker: Callable[[str], str] = str,
    ) -> None:
        _refuse_green_threads()
        self.options = dict(options)
        if isinstance(self.options.get("cpu_affinity"), Iterator):
            self.options["cpu_affinity"] = list(self.options["cpu_affinity"])
        if options.get("on_stuck") is not None and options.get("stuck_after") is None:
            raise ValueError("on_stuck needs stuck_after")
        check_block_timeout(options.get("rejection"), options.get("block_timeout"))
        self.error_handler: ErrorHandler = self._hook_or("error_handler", log_failure)
        self.rejection_handler: Any = options.get("rejection")
        self.at_exit: str = options.get("at_exit", "drain")
        self.workers: set[threading.Thread] = set()
        self.closed = False
        self.broken = False
        self._shape = shape
        self._check_callable = check_callable
        self._rename_worker = rename_worker
        self._changes: dict[str, tuple[Any, ...]] = {}
        self._handle = self._create()
        self.options.setdefault("name", self._handle.name())
        _crews.add(weakref.ref(self, _crews.discard))
        # After joining the list, or the exit handler could miss it.
        if _native.is_exiting():
            self.close()

    def _hook_or(self, name: str, default: Function) -> Function:
        hook: Function | None = self.options.get(name)
        return default if hook is None else hook

    def _create(self) -> _native.Handle:
        on_unread = self.error_handler if self.options["report_unread"] else None
        return _native.Handle(self, self._shape, self.options, self._check_callable, on_unread)

    @property
    def handle(self) -> _native.Handle:
        """The native pool. A forked child gets a fresh one, with the same settings."""
        if self._handle.inherited:
            with _process_lock:
                if self._handle.inherited:
                    self._renew()
        return self._handle

    def _renew(self) -> None:
        handle = self._create()
        # Keep-alive and core time-out limit each other, so the time-out is off meanwhile.
        if "set_core_timeout" in self._changes:
            handle.set_core_timeout(False)
        for method in sorted(self._changes, key=lambda name: name == "set_core_timeout"):
            getattr(handle, method)(*self._changes[method])
        self.workers, self.broken, self._handle = set(), False, handle
        if self.closed:
            handle.shutdown()

    def change(self, method: str, *args: object) -> None:
        """Makes a live change, and remembers it for forked children."""
        getattr(self.handle, method)(*args)
        self._changes[method] = args

    def close(self) -> None:
        self.closed = True
        if not self._handle.inherited:
            self._handle.shutdown()

    def call_hook(self, name: str, *args: object) -> object:
        try:
            return self.options[name](*args)
        except BaseException:
            if name == "on_worker_start" and self.options.get("break_on_start_failure"):
                self.broken = True
            raise

    def report_stuck(self, function: Function, worker: str | None, seconds: float) -> None:
        alarm = self._hook_or("on_stuck", log_stuck)
        alarm(function, worker and self._rename_worker(worker), seconds)

    def start_thread(
        self, body: Callable[[], None], name: str, is_worker: bool
    ) -> threading.Thread | None:
        """The core's thread factory. None means that the system has no thread to give."""

        def serve() -> None:
            try:
                body()
            finally:
                # As in the standard library, the threads that a shutdown ends stay listed.
                if not self.closed:
                    self.workers.discard(threading.current_thread())

        _refuse_green_threads()
        if is_worker:
            name = self._rename_worker(name)
        factory = self._hook_or("thread_factory", threading.Thread)
        thread: threading.Thread = factory(target=serve, name=name)
        if self.at_exit == "abandon" or factory is threading.Thread:
            thread.daemon = self.at_exit == "abandon"
        if is_worker:
            self.workers.add(thread)
        try:
            _start(thread, self.options.get("stack_size"))
        except BaseException as error:
            self.workers.discard(thread)
            if type(error) is RuntimeError:
                return None
            raise
        return thread

    def begin_exit(self) -> None:
        self.close()
        if self.at_exit != "drain" and not self._handle.inherited:
            self._handle.shutdown_now()

    def finish_exit(self) -> None:
        handle = self._handle
        if self.at_exit != "abandon" and not handle.inherited and not handle.is_own_thread():
            handle.await_termination(None)


class Owner:
    """Held by a pool alone. A subclass may replace the pool's own `__del__`, but not this one."""

    def __init__(self, crew: Crew) -> None:
        self._crew = crew

    def __del__(self) -> None:
        self._crew.close()


def _start(thread: threading.Thread, stack_size: int | None) -> None:
    if stack_size is None:
        thread.start()
        return
    # Python has only a process-wide setting.
    with _process_lock:
        usual = threading.stack_size(min(stack_size, sys.maxsize))
        try:
            thread.start()
        finally:
            threading.stack_size(usual)


def _refuse_green_threads() -> None:
    gevent, eventlet = sys.modules.get("gevent.monkey"), sys.modules.get("eventlet.patcher")
    if (gevent and gevent.is_module_patched("threading")) or (
        eventlet and eventlet.is_monkey_patched("thread")
    ):
        raise RuntimeError(
            "oxpool needs real threads, but gevent or eventlet has monkey-patched `threading`;"
            " patch with thread=False, or use that library's own thread pool"
        )


def _exit() -> None:
    _native.begin_exit()
    crews = [crew for reference in _crews.copy() if (crew := reference())]
    for crew in crews:
        crew.begin_exit()
    for crew in crews:
        crew.finish_exit()


def _after_fork() -> None:
    global _process_lock
    _process_lock = threading.RLock()
    _native.after_fork()


# Unlike `atexit`, this runs before the interpreter waits for its threads.
threading._register_atexit(_exit)  # type: ignore[attr-defined]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
