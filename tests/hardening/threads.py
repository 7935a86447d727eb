import sys
import traceback

from knnfast._base import threads


def threads_at_work():
    """How many threads are inside a chunk of work."""
    stacks = [traceback.walk_stack(frame) for frame in sys._current_frames().values()]
    return sum(frame.f_code is threads._do.__code__ for stack in stacks for frame, _ in stack)
