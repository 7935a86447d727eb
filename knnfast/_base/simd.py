"""The choice of instruction set: the best that the CPU has, capped by ``KNNFAST_SIMD``."""

import os

from knnfast._core import base
from knnfast._core.scan import tiles

# A cap allows every set up to its rank, so one from another architecture works too.
RANKS = {"portable": 0, "neon": 1, "avx2": 1, "avx512": 2, "amx": 3}


def instruction_set() -> str:
    """The name of the instruction set in use."""
    target = base.get_target()
    # The system may refuse AMX, and its tile may fail its check of itself.
    return "avx512" if target == "amx" and "amx" not in tiles() else target


def cap_instruction_set(cap: str) -> None:
    if cap not in RANKS:
        raise ValueError(f"KNNFAST_SIMD is {cap!r}, but must be one of {', '.join(RANKS)}")
    base.set_target([name for name in base.TARGETS if RANKS[name] <= RANKS[cap]][-1])


cap_instruction_set(os.environ.get("KNNFAST_SIMD", "").strip().lower() or "amx")
