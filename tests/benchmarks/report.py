"""Writes benchmark results as Markdown."""

import statistics
from collections.abc import Callable, Iterable

from tests.benchmarks.cases import SUITE, Case
from tests.benchmarks.ceiling import Ceiling, Work
from tests.benchmarks.engines import Keel, OnnxRuntime
from tests.benchmarks.measure import Result

ABSENT = "-"
Results = dict[Case, Result]
Measure = Callable[[Result], float | None]


def speed_up(result: Result) -> float | None:
    """The faster peer's time over Keel's, if both count."""
    peers = [figures.run_ms for title, figures in result.figures.items() if not title.startswith(Keel.title)]
    ours = [figures.run_ms for title, figures in result.figures.items() if title.startswith(Keel.title)]
    return min(peers) / ours[0] if peers and ours else None


def against_onnx_runtime(key: str) -> Measure:
    def gain(result: Result) -> float | None:
        ours, theirs = result.figures.get(Keel.title), result.figures.get(OnnxRuntime.title)
        return getattr(theirs, key) / getattr(ours, key) if ours and theirs else None

    return gain


start_gain, memory_gain = against_onnx_runtime("start_ms"), against_onnx_runtime("peak_mib")


def ratio(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2f}x"


def figure(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def mean(results: Results, measure: Measure) -> str:
    """Geometric. Each model counts once, with the mean of its cases. It says if cases are missing."""
    models: dict[str, list[float]] = {}
    for case, result in results.items():
        if (value := measure(result)) is not None:
            models.setdefault(case.model, []).append(value)
    counted = sum(map(len, models.values()))
    note = "" if counted == len(results) else f" ({counted} of {len(results)} cases)"
    means = list(map(statistics.geometric_mean, models.values()))
    return ratio(statistics.geometric_mean(means) if means else None) + note


def worst(results: Results, measure: Measure, pick: Callable[..., tuple[float, str]]) -> str:
    values = [
        (value, case.name) for case, result in results.items() if (value := measure(result)) is not None
    ]
    return f"{ratio(pick(values)[0])} ({pick(values)[1]})" if values else ABSENT


def cells(result: Result, titles: list[str], key: str, scale: float = 1) -> list[str]:
    return [
        figure(getattr(result.figures[t], key) * scale) if t in result.figures else ABSENT for t in titles
    ]


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    """The first column is aligned left and the others right, in a terminal too. Rows may be short."""
    cells = [row + [""] * (len(header) - len(row)) for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def run_table(results: Results, titles: list[str], work: dict[Case, Work], ceiling: Ceiling | None) -> str:
    rows = []
    for case, result in results.items():
        spread = max((figures.spread for figures in result.figures.values()), default=0)
        rows.append([case.name, *cells(result, titles, "run_ms"), ratio(speed_up(result)), f"{spread:.0%}"])
        if ours := result.figures.get(Keel.title):
            rows[-1].append(f"{ours.error:.1e}")
            if ceiling:
                shares = work[case].flops / ceiling.gflops, work[case].bytes / ceiling.gigabytes
                rows[-1] += [f"{ns / 1e6 / ours.run_ms:.0%}" for ns in shares]
    return table(["run, ms", *titles, "speed-up", "spread", "error", "of FMA peak", "of bandwidth"], rows)


def start_table(results: Results, titles: list[str]) -> str:
    rows = [
        [case.name, *cells(result, titles, "start_ms"), ratio(start_gain(result))]
        for case, result in results.items()
    ]
    return table(["file to first result, ms", *titles, f"{OnnxRuntime.title} over Keel"], rows)


def memory_table(results: Results, titles: list[str]) -> str:
    rows = [
        [case.name, *cells(result, titles, "peak_mib"), ratio(memory_gain(result)), ratio(result.arena)]
        for case, result in results.items()
    ]
    return table(["peak memory, MiB", *titles, f"{OnnxRuntime.title} over Keel", "arena over live"], rows)


def summary(results: Results) -> str:
    def of(*kinds: str) -> Results:
        return {case: result for case, result in results.items() if case.kind in kinds}

    kinds = dict.fromkeys(case.kind for case in results)
    rows = [
        ["run time, against the faster peer", mean(results, speed_up)],
        ["the same without the class small", mean(of(*(kinds.keys() - {"small"})), speed_up)],
        *([f"the same for the class {kind}", mean(of(kind), speed_up)] for kind in kinds),
        ["worst case", worst(results, speed_up, min)],
        [f"file to first result, against {OnnxRuntime.title}", mean(results, start_gain)],
        [f"peak memory, {OnnxRuntime.title}'s over Keel's", mean(results, memory_gain)],
        ["arena over the peak of live bytes, worst", worst(results, lambda result: result.arena, max)],
        *(
            [f"an unseen shape over a repeated one, {case.name}", ratio(result.unseen)]
            for case, result in results.items()
            if case.unseen
        ),
    ]
    return table([f"summary of {len(results)} of the suite's {len(SUITE)} cases", "ratio"], rows)


def failures(results: Iterable[tuple[str, Result]]) -> str:
    return "\n".join(
        f"- **Not counted**, {name}: {text}" for name, r in results for text in r.failures.values()
    )


def report(results: Results, titles: list[str], work: dict[Case, Work], ceiling: Ceiling | None) -> str:
    counted = {case: result for case, result in results.items() if case in SUITE}
    parts = [
        summary(counted) if counted else "",
        run_table(results, titles, work, ceiling),
        start_table(results, titles),
        memory_table(results, titles),
        failures((case.name, result) for case, result in results.items()),
    ]
    return "\n\n".join(filter(None, parts))
