"""A heartbeat at a fixed rate, beside a connection that retries with a growing delay."""

import itertools
import threading
from datetime import timedelta

import oxpool

ATTEMPTS_NEEDED = 4


def connect(attempt: int) -> None:
    """Stands in for a server that takes a while to come up."""
    if attempt < ATTEMPTS_NEEDED:
        raise ConnectionRefusedError("the server is still starting")


def main() -> None:
    connected = threading.Event()
    beats = itertools.count(1)

    def try_to_connect(attempt: int, delay: float) -> None:
        try:
            connect(attempt)
        except ConnectionError as error:
            print(f"attempt {attempt}: {error}; retrying in {delay:.2f} s")
            pool.schedule(delay, try_to_connect, attempt + 1, delay * 2)
        else:
            print(f"attempt {attempt}: connected")
            connected.set()

    # Leaving the block cancels the heartbeat.
    with oxpool.ThreadPool.single_scheduled() as pool:
        period = timedelta(milliseconds=50)
        pool.schedule_at_fixed_rate(0, period, lambda: print(f"heartbeat {next(beats)}"))
        pool.execute(try_to_connect, 1, 0.04)
        connected.wait()


if __name__ == "__main__":
    main()
