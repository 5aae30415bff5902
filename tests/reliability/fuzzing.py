"""Runs the four fuzz targets side by side, and exits with 1 if any of them found something."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from tests.checkout import BUILD
from tests.reliability import seeds


def start(target: str, seconds: int, leftovers: Path) -> subprocess.Popen[bytes]:
    folder = BUILD / "fuzz" / target
    seeds.write(seeds.basic(target) + seeds.harvest(target, leftovers), folder / "corpus")
    options = {
        # In a child process, which is replaced after a finding.
        "fork": 1,
        "ignore_crashes": 1,
        "max_total_time": seconds,
        "max_len": seeds.LARGEST,
        "timeout": 30,
    }
    command = [BUILD / "tests" / f"fuzz_{target}", *(f"-{k}={v}" for k, v in options.items()), "corpus"]
    with (folder / "log").open("wb") as log:
        return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)


def report(target: str) -> bool:
    folder = BUILD / "fuzz" / target
    progress = re.findall(r"^#(\d+): cov: (\d+)", (folder / "log").read_text(errors="replace"), re.MULTILINE)
    findings = [file for kind in ("crash", "leak", "oom", "timeout") for file in folder.glob(f"{kind}-*")]
    if not progress:
        print(f"{target} did not start: see {folder / 'log'}")
        return False
    executions, edges = map(int, progress[-1])
    print(
        f"{target}: {executions:,} executions, {edges:,} edges, {len(findings)} findings",
        *findings,
        sep="\n  ",
    )
    return not findings


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("leftovers", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("minutes", type=float, nargs="?", default=20)
    parser.add_argument("--target", action="append", choices=seeds.SUFFIXES, help="only this one")
    arguments = parser.parse_args()
    targets = arguments.target or list(seeds.SUFFIXES)
    for process in [
        start(name, max(round(60 * arguments.minutes), 1), arguments.leftovers) for name in targets
    ]:
        process.wait()
    sys.exit(sum(not report(name) for name in targets) > 0)


if __name__ == "__main__":
    main()
