"""Run the benchmark suites and print each workload's ratio to the fastest peer."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from bench import report
from knnfast._base.simd import instruction_set

FOLDER = Path(__file__).parent
RESULTS = FOLDER / "results.json"
SUITES = {path.stem.removeprefix("test_"): path for path in sorted(FOLDER.glob("test_*.py"))}
THREAD_VARIABLES = ["KNNFAST", "OMP", "OPENBLAS", "MKL"]
PACKAGES = {
    *("numpy", "scipy", "scikit-learn", "scikit-learn-intelex", "faiss-cpu", "numkong"),
    *("pynanoflann", "napf", "pykdtree", "pandas", "dask", "pynndescent", "rinnd"),
    *("quitefastmst", "dbscan", "hdbscan-rs", "mlpack", "vesin", "sp-matmul-rs", "faiss-imputer"),
}
# OpenBLAS takes SSE kernels on a CPU that it does not know, as the old one in faiss's wheel often
# does, and a machine may preset a slow choice. So the peers get those of knnfast's instruction set.
BLAS_KERNELS = {"avx2": "Haswell", "avx512": "SkylakeX", "amx": "SkylakeX"}
CAN_PIN = hasattr(os, "sched_setaffinity")
CPUS = sorted(os.sched_getaffinity(0)) if CAN_PIN else list(range(os.cpu_count()))


def thread_counts(text):
    counts = {len(CPUS) if word == "all" else int(word) for word in text.split(",")}
    if not 1 <= min(counts) <= max(counts) <= len(CPUS):
        raise argparse.ArgumentTypeError(f"each count must be from 1 to {len(CPUS)}, or 'all'")
    return sorted(counts)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(SUITES))
    parser.add_argument("-k", default="", help="select workloads or contenders, as in pytest")
    parser.add_argument("--threads", type=thread_counts, default="1", help="e.g. 1,all (default 1)")
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.families) - set(SUITES):
        parser.error(f"no family {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}")
    if arguments.write and arguments.k:
        parser.error("--write publishes whole families; drop -k")
    return arguments


def environment_for(threads):
    variables = {name: value for name, value in os.environ.items() if "OPENBLAS" not in name}
    if kernel := BLAS_KERNELS.get(instruction_set()):
        variables["OPENBLAS_CORETYPE"] = kernel
    return variables | {f"{name}_NUM_THREADS": str(threads) for name in THREAD_VARIABLES}


def run_suites(names, selection, threads):
    """Run pytest in a new process, since thread pools take their size when they load."""
    if CAN_PIN:  # also holds back the pools that read no variable, such as TBB's
        os.sched_setaffinity(0, CPUS[-threads:])
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "timings.json")
        command = [sys.executable, "-m", "pytest", *(SUITES[name] for name in names)]
        command += ["-k", selection, "-q", "-rsfE", "--tb=short", "--disable-warnings"]
        command += ["--benchmark-quiet", f"--benchmark-json={output}"]
        status = subprocess.run(command, env=environment_for(threads), cwd=FOLDER.parent).returncode
        if status:
            sys.exit("No ratios: an answer was wrong, a suite failed or nothing was selected.")
        return json.loads(output.read_text(encoding="utf-8") or "{}")


def describe_machine(machine):
    return (
        f"{machine['cpu'].get('brand_raw', platform.machine())}, {len(CPUS)} CPUs, "
        f"knnfast on `{instruction_set()}`, {platform.system()}, Python {platform.python_version()}"
    )


def describe_versions():
    installed = {(each.name.lower().replace("_", "-"), each) for each in metadata.distributions()}
    return ", ".join(
        sorted(f"{name} {each.version}" for name, each in installed if name in PACKAGES)
    )


def measure(names, selection, counts):
    """Return ``{suite: family}``, a family's "seconds" being by threads, workload and contender."""
    results = {}
    for threads in counts:
        run = run_suites(names, selection, threads)
        for timing in run.get("benchmarks", []):
            case = timing["extra_info"]
            if case["suite"] not in results:
                results[case["suite"]] = case["family"] | {
                    "machine": describe_machine(run["machine_info"]),
                    "versions": describe_versions(),
                    "blas": run["blas"],
                    "seconds": {},
                }
            workloads = results[case["suite"]]["seconds"].setdefault(str(threads), {})
            seconds = float(f"{timing['stats']['min']:.4g}")
            workloads.setdefault(case["workload"], {})[case["contender"]] = seconds
    return results


def publish(results):
    """Replace what was just run in the stored results, keep the rest, and rewrite the page."""
    stored = json.loads(RESULTS.read_text(encoding="utf-8")) if RESULTS.exists() else {}
    for suite, family in results.items():
        old = stored.get(suite, {})
        if all(old.get(key) == family[key] for key in ("machine", "versions")):
            family["seconds"] = dict(sorted((old["seconds"] | family["seconds"]).items()))
        stored[suite] = family
    stored = {suite: stored[suite] for suite in SUITES if suite in stored}
    RESULTS.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")
    report.write_page(list(stored.values()), FOLDER.parent / "docs" / "benchmarks.md")


def main():
    arguments = parse_arguments()
    results = measure(arguments.families or SUITES, arguments.k, arguments.threads)
    print(report.as_text(list(results.values())))
    print(f"\n{report.blas_kernels(results.values())}")
    if arguments.write:
        publish(results)


if __name__ == "__main__":
    main()
