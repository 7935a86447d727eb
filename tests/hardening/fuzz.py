"""The fuzzer's entry point, which scripts/fuzz.sh runs on instrumented kernels."""

import sys

from tests.hardening.trials import run_trial

if __name__ == "__main__":
    import atheris

    atheris.Setup(sys.argv, run_trial)
    atheris.Fuzz()
