"""A seeded share of the fuzzing: each target on its basic seeds, and on changes of them."""

import subprocess

import pytest

from tests.checkout import BUILD, SANITIZED
from tests.reliability import seeds

MUTANTS = 300


@pytest.mark.skipif(SANITIZED, reason="this build has libFuzzer instead: see ./dev fuzz")
@pytest.mark.parametrize("target", seeds.SUFFIXES)
def test_mutants(tmp_path, target):
    files = seeds.write(seeds.basic(target), tmp_path)
    command = [BUILD / "tests" / f"fuzz_{target}", str(MUTANTS), *files]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=300)
    assert done.returncode == 0, f"on {tmp_path / 'latest'}: {done.stderr.decode(errors='replace')}"
    assert int(done.stdout) == len(files) * (MUTANTS + 1)
