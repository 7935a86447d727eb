"""The fuzzer's trials, on seeded bytes."""

import numpy as np
import pytest

from tests.hardening.trials import CHECKS, Choices


@pytest.mark.sanitize
@pytest.mark.parametrize("check", dict.fromkeys(CHECKS))
def test_the_kernels_equal_the_reference(check):
    for seed in range(40 * CHECKS.count(check)):
        check(Choices(np.random.default_rng(seed).bytes(48)))
