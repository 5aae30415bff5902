"""Times Keel beside its peers, and prints Markdown tables. Run it on an otherwise idle machine.

The exit status is 1 if Keel failed or disagreed on any case.
"""

import argparse
import importlib.metadata
import os
import platform
import re
import sys
from pathlib import Path

from tests.benchmarks import ceiling, languages, scaling, serving, sweep
from tests.benchmarks.cases import EXTRAS, SUITE, Case, select
from tests.benchmarks.engines import PEERS, Keel, OnnxRuntime
from tests.benchmarks.measure import Method, measure
from tests.benchmarks.report import ratio, report, speed_up

# What else can be named, with a colon and a part if wanted: `sweep:Resize,signal`.
STUDIES = {
    "sweep": sweep.study,
    "callers": scaling.callers,
    "graphs": scaling.graphs,
    "calls": languages.study,
    "serve": serving.study,
}


def parse_options() -> argparse.Namespace:
    suite, extras = (", ".join(case.name for case in cases) for cases in (SUITE, EXTRAS))
    names = f"The suite: {suite}. Others: {extras}, {', '.join(STUDIES)}."
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, epilog=names)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help="a case, a model or a class (text); default: the suite and serve",
    )
    add("--threads", type=int, default=2, help="for every engine (default: %(default)s)")
    add("--rounds", type=int, default=11, help="per engine and case (default: %(default)s)")
    add("--seconds", type=float, default=0.2, help="of timed runs per round (default: %(default)s)")
    add("--starts", type=int, help="fresh processes in which loading is timed (default: 3; 1 with names)")
    add("--no-openvino", action="store_true", help="compare with ONNX Runtime alone")
    options = parser.parse_intermixed_args()
    if options.starts is None:
        options.starts = 1 if options.names else 3
    for name in options.names:
        if not select(name) and name.partition(":")[0] not in STUDIES:
            parser.error(f"nothing is named '{name}'. {names}")
    if min(options.threads, options.rounds, options.seconds, options.starts) <= 0:
        parser.error("--threads, --rounds, --seconds and --starts must be above 0")
    return options


def describe(method: Method, peers: list[str]) -> str:
    # Arm's /proc/cpuinfo has no model name.
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    versions = ", ".join(f"{PEERS[name].title} {importlib.metadata.version(name)}" for name in peers)
    return (
        f"{model[1] if model else platform.machine()}, {method.threads} threads on "
        f"{len(os.sched_getaffinity(0))} CPUs; {versions}. "
        f"Medians over {method.rounds} alternating rounds of {method.seconds:g} s."
    )


def time_models(cases: list[Case], peers: list[str], method: Method) -> bool:
    """Prints the tables, and says whether Keel counted on every case."""
    work = {case: ceiling.work_of(case) for case in cases}  # also exports, which no timing may overlap
    best = ceiling.Ceiling() if ceiling.PROGRAM.exists() else None
    results = {}
    for number, case in enumerate(cases):
        if best and number % 4 == 0:
            best = best.raised(method.threads)
        result = results[case] = measure(case, [PEERS[name] for name in peers[1:]], method)
        outcome = "; ".join([ratio(speed_up(result)), *result.failures.values()])
        print(f"[{number + 1}/{len(cases)}] {case.name}: {outcome}", file=sys.stderr)
    if best:
        print(f"FMA peak: {best.gflops:.0f} GFLOP/s. Memory bandwidth: {best.gigabytes:.1f} GB/s.")
    else:
        print(f"The machine's ceiling was not measured: build the target '{ceiling.PROGRAM.name}'.")
    print(f"\n{report(results, [Keel.title, *(PEERS[name].title for name in peers)], work, best)}")
    return all(Keel.title in result.figures for result in results.values())


def main() -> int:
    options = parse_options()
    method = Method(options.threads, options.rounds, options.seconds, options.starts)
    peers = [OnnxRuntime.package] if options.no_openvino else list(PEERS)
    cases = list(dict.fromkeys(case for name in options.names for case in select(name)))
    print(describe(method, peers))
    passed = time_models(cases or SUITE, peers, method) if cases or not options.names else True
    for study, _, part in (name.partition(":") for name in options.names or ["serve"] if not select(name)):
        text, results = STUDIES[study](method, part)
        print(f"\n{text}")
        passed &= not any(title.startswith(Keel.title) for result in results for title in result.failures)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
