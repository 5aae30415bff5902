"""Every function of the C API, as its headers declare them, with null for every pointer."""

import ctypes
import re

from tests.checkout import BUILD, ROOT

INVALID_ARGUMENT = 2
RESULTS = {"void": None, "size_t": ctypes.c_size_t, "keel_code": ctypes.c_int32, "int32_t": ctypes.c_int32}
# They take no pointer.
ANSWERS = {"keel_version", "keel_last_error", "keel_dtype_name", "keel_usable_processors"}


def test_null_is_an_error_or_gives_nothing():
    library = ctypes.CDLL(BUILD / "lib" / "libkeel.so")
    library.keel_last_error.restype = ctypes.c_char_p
    headers = "".join(file.read_text() for file in (ROOT / "kernel/include/keel").glob("*.h"))
    functions = re.findall(r"^KEEL_API (.+?) (keel_\w+)\((.*?)\);", headers, re.MULTILINE | re.DOTALL)
    assert len(functions) == len(re.findall("^KEEL_API", headers, re.MULTILINE))
    for result, name, parameters in functions:
        if name in ANSWERS:
            continue
        function = library[name]
        function.restype = RESULTS.get(result, ctypes.c_void_p)
        answer = function(*[None] * (parameters.count(",") + 1))
        if result == "keel_code":
            assert answer == INVALID_ARGUMENT, name
            assert b"null" in library.keel_last_error(), name
        else:
            assert not answer, name


def test_clearing_a_binding_takes_inputs_or_outputs():
    library = ctypes.CDLL(BUILD / "lib" / "libkeel.so")
    session, binding = ctypes.c_void_p(), ctypes.c_void_p()
    model = bytes(ROOT / "configs/digits/digits.onnx")
    assert library.keel_session_create(model, None, ctypes.byref(session)) == 0
    assert library.keel_binding_create(session, ctypes.byref(binding)) == 0
    assert [library.keel_binding_clear(binding, role) for role in (0, 1, 9)] == [0, 0, INVALID_ARGUMENT]
    library.keel_binding_release(binding)
    library.keel_session_release(session)
