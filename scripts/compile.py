"""Compiles every kernel and binding header with one compiler, and fails on any warning.

python scripts/compile.py x86_64 clang
python scripts/compile.py x86_64 x86_64-w64-mingw32-gcc -S
python scripts/compile.py arm64 aarch64-linux-gnu-gcc

Later arguments go to the compiler: -fsyntax-only is quick, but misses the optimiser's warnings.
MinGW needs -S, as the AMX intrinsics of GCC 12 do not assemble where a long has 32 bits.
"""

import os
import re
import runpy
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# ISO C11 with no variable-length arrays is what MSVC takes.
STRICT = ["-std=c11", "-D_DEFAULT_SOURCE", "-Wpedantic", "-Wvla", "-Wall", "-Wextra", "-Werror"]
STRICT += ["-Wno-missing-field-initializers"]  # C fills them with zeros, and the kernels mean that


def main(cpu: str, compiler: str, *flags: str) -> int:
    os.chdir(Path(__file__).parents[1])
    setup = runpy.run_path("setup.py")
    core, modules = setup["CORE"], setup["MODULES"]
    kernels = sorted({build for module in modules for build in setup["builds"](module, cpu)})
    jobs = [[build.source, *build.flags] for build in kernels]

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        # The bindings see the headers with no target set.
        for binding in core.glob("*.pyx"):
            headers = re.findall(r'extern from "(.+)"', binding.read_text("utf-8"))
            ours = [
                "collect/request.h",
                *(header for header in headers if (core / header).exists()),
            ]
            source = Path(folder, f"{binding.stem}.c")
            source.write_text("".join(f'#include "{header}"\n' for header in ours))
            jobs.append([source, f"-I{core}"])

        def compiles(number: int) -> bool:
            output = ["-c", "-o", Path(folder, f"{number}.o")]
            return (
                subprocess.run([compiler, *jobs[number], *STRICT, *flags, *output]).returncode == 0
            )

        passed = sum(pool.map(compiles, range(len(jobs))))
    print(f"{compiler} for {cpu}: {passed} of {len(jobs)} compiled without a warning")
    return passed < len(jobs)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
