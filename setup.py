"""Builds the Cython bindings, and each C kernel once per instruction set.

KNNFAST_CFLAGS holds compiler flags that override the ones here. After changing it, build with
``--force``.
"""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.modified import newer_group

CORE = Path("knnfast", "_core")
COLLECTOR = ["metric/*", "sort/*", "collect/*"]
CODE_TILE = "bytetile/code_tile"
# Each binding, and patterns for the kernels that it links.
MODULES = {
    "base": ["metric/points"],
    "bits": ["bits/*", *COLLECTOR],
    "containers": [],
    "crystal": [],
    "density": ["density/*", "metric/*"],
    "graph": ["graph/*", "metric/*", "sort/*"],
    "helpers": [],
    "formulas": ["formulas/*", CODE_TILE, *COLLECTOR],
    "hits": [],
    "labels": [],
    "merge": [],
    "mixed": [],
    "outlines": [],
    "pairwise": ["cdist/*", CODE_TILE, "metric/*"],
    "ranges": ["tree/ranges_*", *COLLECTOR],
    "scan": ["scan/*", CODE_TILE, *COLLECTOR],
    "selection": ["select_k/*", "sort/*"],
    "small": ["metric/points"],
    "sparse": ["sparse/*", *COLLECTOR],
    "tree": ["tree/split", "tree/fit", "tree/fill", "tree/search", "tree/wave", *COLLECTOR],
    "vote": [],
}

GCC_AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2", "-mpopcnt"]
GCC_AVX512 = [*GCC_AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
# A fused multiply-add would change the last bit of a distance from one CPU to the next. Keys are
# read both as doubles and as integers.
GCC_ALWAYS = ["-O3", "-g0", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-math-errno"]
GCC_ALWAYS += ["-fvisibility=hidden"]
# Whole-program optimisation could inline one instruction set's code into another's.
MSVC_ALWAYS = ["/O2", "/fp:precise", "/std:c11", "/GL-"]
GCC_AMX = ["-mamx-tile", "-mamx-int8"]


def architecture(platform: str) -> str:
    """The CPU to build for. On macOS, ARCHFLAGS overrides the one that Python was built for."""
    if platform.startswith("macosx"):
        asked = re.findall(r"-arch\s+(\S+)", os.environ.get("ARCHFLAGS", ""))
        if len(set(asked)) > 1:
            raise SystemExit("knnfast builds for one architecture at a time: name one in ARCHFLAGS")
        if not asked:  # a universal Python would ask the compiler for both
            asked = [os.uname().machine]
            os.environ["ARCHFLAGS"] = f"-arch {asked[0]}"
        platform = asked[0]
    name = platform.rpartition("-")[2]
    return {"amd64": "x86_64", "aarch64": "arm64"}.get(name, name)


def targets(cpu: str, msvc: bool) -> dict[str, list[str]]:
    """The instruction sets to compile for, as targets.h lists them, with their flags."""
    if cpu == "x86_64":
        return {
            "portable": [],
            "avx2": ["/arch:AVX2"] if msvc else GCC_AVX2,
            "avx512": ["/arch:AVX512"] if msvc else GCC_AVX512,
        }
    return {"portable": [], "neon": []} if cpu == "arm64" else {"portable": []}


# The code tiles that only some CPUs of a target have: kernel, name, target and GCC's flags.
EXTRA_TILES = [
    (CODE_TILE, "vnni", "avx512", ["-mavx512vnni"]),
    (f"{CODE_TILE}_amx", "amx", "avx512", GCC_AMX),
    (CODE_TILE, "dot", "neon", ["-march=armv8.2-a+dotprod"]),
]


class Build(NamedTuple):
    """One kernel, compiled for one instruction set."""

    source: Path
    name: str
    flags: tuple[str, ...]


def builds(module: str, cpu: str, msvc: bool = False) -> list[Build]:
    """What a binding links."""
    sources = sorted(path for pattern in MODULES[module] for path in CORE.glob(f"{pattern}.c"))
    kernels = [source.relative_to(CORE).with_suffix("").as_posix() for source in sources]
    flags = targets(cpu, msvc)
    wanted = [(kernel, target, target, []) for kernel in kernels for target in flags]
    if CODE_TILE in kernels:
        wanted += [tile for tile in EXTRA_TILES if tile[2] in flags]

    def build(kernel: str, name: str, target: str, more: list[str]) -> Build:
        macros = [f"-DTARGET={name}", f"-DTARGET_{name}", f"-DTARGET_{target}", f"-I{CORE}"]
        always = MSVC_ALWAYS if msvc else GCC_ALWAYS + more
        return Build(CORE / f"{kernel}.c", name, (*macros, *always, *flags[target]))

    return [build(*each) for each in wanted]


def included_by(source: Path) -> set[Path]:
    """A C file, and the headers of ours that it includes, at any depth."""
    names = re.findall(r'^#include "(.+)"', source.read_text("utf-8"), re.MULTILINE)
    return {source}.union(*(included_by(CORE / name) for name in names))


class BuildKernels(build_ext):
    def build_extensions(self) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        if msvc:
            self.compiler.initialize()  # not safe to leave to the threads
        self.overrides = shlex.split(os.environ.get("KNNFAST_CFLAGS", ""))
        self.lacking = GCC_AMX if CPU == "x86_64" and not msvc and not self.takes(GCC_AMX) else []
        linked = {module: builds(module, CPU, msvc) for module in MODULES}
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            needed = sorted({build for each in linked.values() for build in each})
            objects = {build: pool.submit(self.compile_kernel, build) for build in needed}
            bindings = {module: pool.submit(self.translate, module) for module in MODULES}
        for extension in self.extensions:
            module = extension.name.rpartition(".")[2]
            extension.sources = [bindings[module].result()]
            extension.extra_objects = [objects[build].result() for build in linked[module]]
            extension.depends = [*extension.extra_objects, *map(str, CORE.rglob("*.h")), "setup.py"]
            flags = MSVC_ALWAYS if msvc else [*GCC_ALWAYS, "-O2"]
            extension.extra_compile_args = flags + self.overrides
        self.parallel = True
        super().build_extensions()

    def takes(self, flags: list[str]) -> bool:
        command = [*self.compiler.compiler_so, *flags, "-fsyntax-only", "-x", "c", os.devnull]
        return subprocess.run(command, capture_output=True).returncode == 0

    def compile_kernel(self, build: Build) -> str:
        sources, folder = [str(build.source)], str(Path(self.build_temp, build.name))
        [compiled] = self.compiler.object_filenames(sources, output_dir=folder)
        if self.force or newer_group([*included_by(build.source), "setup.py"], compiled):
            flags = [flag for flag in build.flags if flag not in self.lacking]
            self.compiler.compile(sources, folder, extra_postargs=[*flags, *self.overrides])
        return compiled

    def translate(self, module: str) -> str:
        source, translated = CORE / f"{module}.pyx", Path("build", "cython", f"{module}.c")
        if newer_group([source, *CORE.glob("*.pxd")], translated):
            translated.parent.mkdir(parents=True, exist_ok=True)
            options = [
                "-3",
                "-X",
                "auto_pickle=False,freethreading_compatible=True",
                "-o",
                str(translated),
                str(source),
            ]
            subprocess.run([sys.executable, "-m", "cython", *options], check=True)
        return str(translated)


if __name__ == "__main__":
    CPU = architecture(sysconfig.get_platform())
    setup(
        ext_modules=[
            Extension(f"knnfast._core.{name}", [f"{CORE.as_posix()}/{name}.pyx"], [str(CORE)])
            for name in MODULES
        ],
        cmdclass={"build_ext": BuildKernels},
    )
