"""Published packages that are written for ONNX Runtime, installed apart from the test environment.

They go in a virtual environment in the cache, which sees the test environment's PyTorch and ONNX Runtime.
"""

import shutil
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Sequence
from pathlib import Path

from tests.checkout import CACHE

# Pinned, since the checks name files that these ship.
REQUIREMENTS = ["silero-vad==6.3", "rapidocr==3.10.0", "magika==1.0.3", "piper-tts==1.8.0"]
FOLDER = CACHE / "packages"


def interpreter(folder: Path = FOLDER, requirements: Sequence[str] = REQUIREMENTS) -> Path:
    """The environment's Python, installing first if need be."""
    python, stamp = folder / "bin" / "python", folder / "installed"
    wanted = "\n".join([sys.prefix, *requirements])
    if not stamp.exists() or stamp.read_text() != wanted:
        venv.create(folder, system_site_packages=True, symlinks=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", *requirements], check=True)
        stamp.write_text(wanted)
    return python


def copy(file: str, path: Path) -> None:
    """Copies a file that one of the packages ships."""
    interpreter()
    shutil.copyfile(Path(sysconfig.get_path("purelib", "venv", {"base": FOLDER})) / file, path)
