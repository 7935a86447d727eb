"""Builds the Cython bindings, and each C kernel once per instruction set."""

import os
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("knnfast", "_core")
COLLECTOR = ["collector", "distance", "select", "sort"]
CODES = ["code_tile", "codes_encode", "codes_frames", "codes_cells"]
# Each binding, and the kernels that it links.
MODULES = {
    "base": ["points"],
    "containers": [],
    "labels": [],
    "merge": [],
    "ranges": ["ranges_find", "ranges_write", "ranges_bins", *COLLECTOR],
    "scan": [*CODES, "scan_search", "scan_screen", "scan_direct", "points", *COLLECTOR],
    "pairwise": ["all_pairs", "patch_stream", "patch_report", "distance", "points"],
    "selection": ["top_k", "top_k_lanes", "top_k_merge", "select", "sort"],
    "tree": ["tree_split", "tree_fill", "tree_search", "tree_wave", *COLLECTOR],
    "vote": [],
}

GCC_AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2", "-mpopcnt"]
GCC_AVX512 = [*GCC_AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
# A fused multiply-add would change the last bit of a distance from one CPU to the next. Keys are
# read both as doubles and as integers.
GCC_ALWAYS = ["-O3", "-g0", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-math-errno"]
GCC_ALWAYS += ["-fvisibility=hidden"]
MSVC_ALWAYS = ["/O2", "/fp:precise", "/std:c11"]


def targets(msvc: bool) -> dict[str, list[str]]:
    """The instruction sets to compile for, as targets.h lists them, with their flags."""
    platform = sysconfig.get_platform()
    if platform.endswith(("x86_64", "amd64")):
        return {
            "portable": [],
            "avx2": ["/arch:AVX2"] if msvc else GCC_AVX2,
            "avx512": ["/arch:AVX512"] if msvc else GCC_AVX512,
        }
    if platform.endswith(("aarch64", "arm64")):
        return {"portable": [], "neon": []}
    return {"portable": []}


def extra_tiles(msvc: bool) -> list[tuple[str, str, str, list[str]]]:
    """The code tiles that only some CPUs of a target have: source, name, target and flags."""
    vnni, amx, dot = ["-mavx512vnni"], ["-mamx-tile", "-mamx-int8"], ["-march=armv8.2-a+dotprod"]
    tiles = [
        ("code_tile", "vnni", "avx512", [] if msvc else vnni),
        ("code_tile_amx", "amx", "avx512", [] if msvc else amx),
        ("code_tile", "dot", "neon", [] if msvc else dot),
    ]
    return [tile for tile in tiles if tile[2] in targets(msvc)]


class BuildKernels(build_ext):
    def build_extensions(self) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        if msvc:
            self.compiler.initialize()  # not safe to leave to the threads
        always, flags = MSVC_ALWAYS if msvc else GCC_ALWAYS, targets(msvc)

        def compile_kernel(kernel: str, name: str, target: str, more_flags: list[str]) -> str:
            return self.compiler.compile(
                [str(CORE / f"{kernel}.c")],
                output_dir=str(Path(self.build_temp, name)),
                macros=[("TARGET", name), (f"TARGET_{name}", "1"), (f"TARGET_{target}", "1")],
                extra_postargs=always + flags[target] + more_flags,
            )[0]

        kernels = sorted({kernel for each in MODULES.values() for kernel in each})
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = {
                (k, t): pool.submit(compile_kernel, k, t, t, []) for k in kernels for t in flags
            }
            tiles = [pool.submit(compile_kernel, *tile) for tile in extra_tiles(msvc)]
        for extension in self.extensions:
            linked = MODULES[extension.name.rpartition(".")[2]]
            extension.extra_objects = [objects[k, t].result() for k in linked for t in flags]
            if "code_tile" in linked:
                extension.extra_objects += [tile.result() for tile in tiles]
            extension.extra_compile_args = [] if msvc else ["-O2", "-g0"]
        self.parallel = True
        super().build_extensions()


extensions = [
    Extension(
        f"knnfast._core.{name}",
        [str(CORE / f"{name}.pyx")],
        include_dirs=[str(CORE)],
        depends=[str(path) for path in sorted(CORE.rglob("*.[ch]"))],
    )
    for name in MODULES
]
setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build",
        compiler_directives={"language_level": 3, "auto_pickle": False},
    ),
    cmdclass={"build_ext": BuildKernels},
)
