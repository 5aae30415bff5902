"""Where things are in this checkout."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "keel"
ENVIRONMENTS = Path(os.environ.get("KEEL_ENV_DIR") or ROOT / ".env")
BUILD = ROOT / os.environ.get("KEEL_BUILD_DIR", "build")
SANITIZED = "sanitizer" in BUILD.name
"""A sanitizer reserves terabytes of addresses, and holds freed memory back."""
KEEL = BUILD / "bin" / "keel"
STAGE = BUILD / "stage"
"""An installed Keel, from the target `stage`."""
PYTHON_PATH = BUILD / "python"
"""Holds the built `keel` package."""
