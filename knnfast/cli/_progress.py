"""A progress bar on a terminal's standard error, for runs that turn out to be long."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from knnfast.cli._model import Progress

QUIET_SECONDS = 1.0
TICK_SECONDS = 0.5


def silent(step: str) -> None:
    """Show no progress."""


@contextmanager
def show_progress(n_steps: int) -> Iterator[Progress]:
    if not n_steps or not sys.stderr.isatty():
        yield silent
        return
    from tqdm import tqdm

    layout = "{desc}: {bar} {n} of {total} steps done, {elapsed}"
    bar = tqdm(total=n_steps, delay=QUIET_SECONDS, leave=False, miniters=0, bar_format=layout)
    is_over = threading.Event()

    def start(step: str) -> None:
        has_finished_one = bool(bar.desc)
        bar.set_description_str(step, refresh=False)
        bar.update(has_finished_one)

    def keep_clock_running() -> None:
        while not is_over.wait(TICK_SECONDS):
            bar.update(0)

    clock = threading.Thread(target=keep_clock_running, daemon=True)
    clock.start()
    try:
        yield start
    finally:
        is_over.set()
        clock.join()
        bar.close()
