"""Memory stays flat over many runs and many sessions."""

import subprocess
import sys

import pytest

from tests.checkout import PYTHON_PATH, ROOT, SANITIZED

# Of the process's resident memory, after a warm-up that fills every cache.
MOST_GROWTH = 4 << 20


@pytest.mark.parametrize("provider", ["cpu", "sim"])
@pytest.mark.parametrize(
    ("kind", "count"),
    [
        ("runs", 8000),
        ("sessions", 200),
        pytest.param("runs", 100_000, marks=pytest.mark.soak),
        pytest.param("sessions", 1000, marks=pytest.mark.soak),
    ],
)
def test_memory_stays_flat(kind, count, provider):
    source = f"import sys; sys.path.insert(0, {str(PYTHON_PATH)!r}); from tests.reliability import soak; "
    source += f"print(soak.{kind}({provider!r}, {count}))"
    done = subprocess.run(
        [sys.executable, "-c", source], cwd=ROOT, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    print(f"grew by {int(done.stdout) >> 10} KiB")
    assert SANITIZED or int(done.stdout) < MOST_GROWTH
