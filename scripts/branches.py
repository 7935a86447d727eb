"""Reports the branch coverage of the C kernels, from gcov's counts in a build folder.

A kernel is compiled once for each instruction set. A branch counts once, and is taken if any of
those builds took it. Builds that never ran, as the CPU lacks their instructions, are left out.
"""

import json
import linecache
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path


def branch_counts(build: Path) -> Counter[tuple[str, int, int]]:
    """How often each branch was taken, by its file, its line and its place on that line."""
    counts: Counter[tuple[str, int, int]] = Counter()
    for data in build.rglob("*.gcda"):
        command = ["gcov", "--branch-probabilities", "--json-format", "--stdout", data]
        files = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["files"]
        ours = [file for file in files if file["file"].startswith("knnfast/")]
        lines = [(file["file"], line) for file in ours for line in file["lines"]]
        if not any(line["count"] for _, line in lines):
            continue
        for name, line in lines:
            for place, branch in enumerate(line["branches"]):
                counts[os.path.normpath(name), line["line_number"], place] += branch["count"]
    return counts


def main(build: str) -> None:
    counts = branch_counts(Path(build))
    missed = Counter((name, line) for (name, line, _), count in counts.items() if not count)
    for (name, line), branches in sorted(missed.items()):
        print(f"{name}:{line}: {branches} missed: {linecache.getline(name, line).strip()}")
    taken = len(counts) - missed.total()
    print(f"{taken} of {len(counts)} branches were taken ({taken / len(counts):.1%})")


if __name__ == "__main__":
    main(*sys.argv[1:])
