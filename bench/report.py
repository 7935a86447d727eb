"""Turn timings into ratios, tables, a chart and the benchmarks page."""

from statistics import geometric_mean
from typing import NamedTuple

from bench.harness import OURS, REFERENCE

WORST_SHOWN = 25

INTRODUCTION = """\
# Benchmarks

`python -m bench --threads 1,all --write` writes this page; [bench/README.md](../bench/README.md)
explains the command. A ratio is the **fastest** peer's time over knnfast's, so above 1 knnfast is
faster."""

METHOD = """\
All contenders do the same work in one run, with the same number of threads. Each peer gets its best
settings and its native dtype, and its answer is checked against knnfast's. OpenBLAS is told to take
the kernels of the instruction set that knnfast uses. A time is the best of at least two
rounds, or the only round where one takes seconds."""


class Outcome(NamedTuple):
    """How one workload went against its fastest peer."""

    workload: str
    threads: str
    ours: float
    peer: str
    theirs: float

    @property
    def ratio(self):
        return self.theirs / self.ours


def outcomes(family, threads=None):
    found = []
    for count, workloads in family["seconds"].items():
        for workload, seconds in workloads.items():
            peers = [name for name in seconds if name not in (OURS, REFERENCE)]
            if peers and OURS in seconds and threads in (None, count):
                peer = min(peers, key=seconds.get)
                found.append(Outcome(workload, count, seconds[OURS], peer, seconds[peer]))
    return found


def duration(seconds):
    if seconds is None:
        return ""
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size * 0.9995 or unit == "µs":
            return f"{seconds / size:.3g} {unit}"


def times(ratio):
    if ratio is None:
        return ""
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"


def table(header, rows):
    """A Markdown table, padded so that it also reads well on a terminal."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def against_peers(families):
    """Leave out the families that time one use of knnfast against another."""
    return [each for each in families if not any(o.peer.startswith(OURS) for o in outcomes(each))]


def family_table(family):
    runs = family["seconds"]
    names = dict.fromkeys(name for run in runs.values() for each in run.values() for name in each)
    ratios = {(each.threads, each.workload): each.ratio for each in outcomes(family)}
    rows = [
        [workload, threads, times(ratios.get((threads, workload)))]
        + [duration(seconds.get(name)) for name in names]
        for threads, run in runs.items()
        for workload, seconds in run.items()
    ]
    return table(["Workload", "Threads", "Ratio", *names], rows)


def against_target(ratio, target):
    return [times(ratio), times(target) + (" (missed)" if target and ratio < target else "")]


def summary_table(families):
    rows = [
        [
            family["title"],
            threads,
            *against_target(geometric_mean(ratios), family["mean"]),
            *against_target(min(ratios), family["worst"]),
        ]
        for family in families
        for threads in family["seconds"]
        if (ratios := [each.ratio for each in outcomes(family, threads)])
    ]
    return table(["Family", "Threads", "Geometric mean", "Target", "Worst case", "Target"], rows)


def worst_table(families):
    everything = [(family["title"], each) for family in families for each in outcomes(family)]
    rows = [
        [title, each.workload, each.threads, times(each.ratio), each.peer]
        for title, each in sorted(everything, key=lambda pair: pair[1].ratio)[:WORST_SHOWN]
    ]
    return table(["Family", "Workload", "Threads", "Ratio", "Fastest peer"], rows)


def reference_table(families):
    rows = [
        [family["title"], workload, threads, times(seconds[REFERENCE] / seconds[OURS])]
        for family in families
        for threads, run in family["seconds"].items()
        for workload, seconds in run.items()
        if REFERENCE in seconds
    ]
    return table(["Family", "Workload", "Threads", "Speed-up"], rows)


def setups(families):
    """List each machine and set of versions, naming the families where they differ."""
    titles = {}
    for family in families:
        setup = f"Hardware: {family['machine']}. Peers: {family['versions']}."
        titles.setdefault(setup, []).append(family["title"])
    if len(titles) == 1:
        return list(titles)
    return [f"**{'; '.join(names)}.** {setup}" for setup, names in titles.items()]


def blas_kernels(families):
    kernels = sorted({each for family in families for each in family["blas"].split(", ")})
    return f"BLAS kernels: {', '.join(kernels)}."


def as_text(families):
    tables = [f"\n{family['title']}\n{family_table(family)}" for family in families]
    return "\n".join([*tables, "", summary_table(families)])


def draw_chart(families, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.3 + 0.45 * len(families)), layout="constrained")
    axes = figure.subplots()
    counts = sorted({threads for family in families for threads in family["seconds"]}, key=int)
    for place, threads in enumerate(counts):
        shift = 0.25 * (place - (len(counts) - 1) / 2)
        ratios = [[each.ratio for each in outcomes(family, threads)] for family in families]
        heights = [row + shift for row, group in enumerate(ratios) for _ in group]
        label = "1 thread" if threads == "1" else f"{threads} threads"
        axes.scatter(
            [ratio for group in ratios for ratio in group], heights, alpha=0.6, label=label
        )
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("fastest peer's time over knnfast's; a dot is a workload")
    axes.set_yticks(range(len(families)), [family["title"].replace("`", "") for family in families])
    axes.set_ylim(len(families) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.3)
    figure.legend(loc="outside upper right", ncols=len(counts), frameon=False)
    figure.savefig(path, dpi=110)


def write_page(families, path):
    chart = path.with_suffix(".png")
    draw_chart(against_peers(families), chart)
    parts = [INTRODUCTION, summary_table(families), f"![Ratios by family]({chart.name})"]
    parts += ["## Where knnfast does worst", worst_table(against_peers(families))]
    parts += ["## Method", METHOD, *setups(families), blas_kernels(families)]
    parts += ["## Speed-up over the pure-Python reference", reference_table(families)]
    for family in families:
        parts += [f"## {family['title']}", family["method"], family_table(family)]
    path.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
