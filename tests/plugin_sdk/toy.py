"""Where the build puts toy.c, and the libraries that do not load."""

from tests.checkout import KEEL

PLUGINS = KEEL.parents[1] / "lib" / "keel"
FOLDER = KEEL.parents[1] / "tests" / "abi"
TOY = FOLDER / "libkeel_toy.so"
NEEDY = FOLDER / "libkeel_needy.so"
NO_PLUGIN = FOLDER / "hidden" / "libkeel_absent.so"
