import _thread
import signal

import numpy as np
import pytest

from knnfast import _cdist, _select, cdist, select_k
from knnfast._base.threads import run_chunks
from knnfast._engines import long_lines
from tests.hardening.threads import threads_at_work

ONES = np.ones((2000, 64))
JOBS = {
    "cdist": (_cdist, lambda: cdist(ONES, 2 * ONES, p=1.5, workers=2)),
    "many lines": (_select, lambda: select_k(np.broadcast_to(1.0, (10**5, 10**5)), 1, workers=2)),
    "one line": (long_lines, lambda: select_k(np.broadcast_to(1.0, 2**31 - 1), 1, workers=2)),
}


@pytest.fixture
def ctrl_c_raises():
    """A test run that a shell put in the background ignores the signal."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c_raises")
@pytest.mark.parametrize("job", JOBS)
def test_ctrl_c_leaves_most_of_the_work_undone(monkeypatch, job):
    module, call = JOBS[job]
    shares = []

    def run_and_interrupt(work, count, *rest):
        def watched(start, stop):
            work(start, stop)
            shares.append((stop - start) / count)
            if start == 0:
                _thread.interrupt_main()

        run_chunks(watched, count, *rest)

    monkeypatch.setattr(module, "run_chunks", run_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        call()
    assert sum(shares) < 0.5
    assert not threads_at_work()
