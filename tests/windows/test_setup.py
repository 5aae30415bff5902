"""`.ci/run` installs MinGW and Wine, with or without the variable CI. apt-get is a stand-in here."""

import shutil
import subprocess

from tests.checkout import ROOT


def call(folder, apt_status=0):
    """On a machine without a compiler, so that `./dev test` stops there. Returns stderr and apt's calls."""
    for tool in ("bash", "env", "dirname"):
        (folder / tool).symlink_to(shutil.which(tool))
    log = folder / "apt.log"
    log.touch()
    for name, body in {"apt-get": f'echo "$*" >>"{log}"; exit {apt_status}', "sudo": 'exec "$@"'}.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    env = {"PATH": str(folder), "KEEL_ENV_DIR": str(folder / "env.d")}
    done = subprocess.run([".ci/run"], cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 1
    return done.stderr, log.read_text()


def test_ci_installs_them_and_goes_on(tmp_path):
    messages, calls = call(tmp_path)
    assert "install g++-mingw-w64-x86-64-posix wine wine64" in calls
    assert "there is no C++ compiler" in messages


def test_a_failed_install_stops_ci_with_the_cause(tmp_path):
    messages, _ = call(tmp_path, apt_status=100)
    assert "apt-get could not install" in messages
    assert "compiler" not in messages
