"""Runs the four fuzz targets side by side, and exits with 1 if any of them found something."""

import argparse
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.checkout import BUILD
from tests.reliability import seeds

OPTIONS = [f"-max_len={seeds.LARGEST}", "-timeout=120", "-print_funcs=0", "-print_final_stats=1"]


def fuzz(target: str, seconds: float, leftovers: Path) -> bool:
    """Starts again after each finding, until the time is up. The corpus is kept for the next call."""
    folder = BUILD / "fuzz" / target
    seeds.write(seeds.basic(target) + seeds.harvest(target, leftovers), folder / "corpus")
    end, failures = time.monotonic() + seconds, 0
    with (folder / "log").open("wb") as log:
        while (left := round(end - time.monotonic())) > 0:
            command = [str(BUILD / "tests" / f"fuzz_{target}"), *OPTIONS, f"-max_total_time={left}", "corpus"]
            failures += subprocess.run(command, cwd=folder, stdout=log, stderr=log).returncode != 0
    text = (folder / "log").read_text(errors="replace")
    executions = sum(map(int, re.findall(r"stat::number_of_executed_units: (\d+)", text)))
    edges = max(map(int, re.findall(r" cov: (\d+)", text)), default=0)
    print(f"{target}: {executions:,} executions, {edges:,} edges, {failures} findings; see {folder}")
    return executions > 0 and failures == 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("leftovers", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("minutes", type=float, nargs="?", default=20)
    parser.add_argument("--target", action="append", choices=seeds.SUFFIXES, help="only this one")
    arguments = parser.parse_args()
    targets = arguments.target or list(seeds.SUFFIXES)
    with ThreadPoolExecutor(len(targets)) as pool:
        clean = list(pool.map(lambda name: fuzz(name, 60 * arguments.minutes, arguments.leftovers), targets))
    sys.exit(0 if all(clean) else 1)


if __name__ == "__main__":
    main()
