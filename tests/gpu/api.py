"""As much of the C API as the checks need, through ctypes, so that the bundle suits any Python."""

import ctypes
import weakref
from collections.abc import Mapping, Sequence
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tests.checkout import KEEL
from tests.models.inputs import Array

INPUT, OUTPUT = 0, 1


class KeelError(Exception):
    pass


class Space(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_char * 20), ("device", c_int32))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dims", POINTER(c_int64)),
        ("strides", c_void_p),
        ("rank", c_int32),
        ("dtype", c_int32),
        ("space", POINTER(Space)),
        ("rest", c_int64 * 3),
    )


class Io(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("name", c_char_p))


@cache
def library() -> ctypes.CDLL:
    keel = ctypes.CDLL(str(KEEL.parents[1] / "lib" / "libkeel.so"))
    keel.keel_last_error.restype = c_char_p
    keel.keel_value_view.restype = POINTER(Tensor)
    keel.keel_session_io.restype = POINTER(Io)
    keel.keel_binding_value.restype = c_void_p
    return keel


def call(function: str, *arguments: Any) -> None:
    plain = (argument.encode() if isinstance(argument, str) else argument for argument in arguments)
    if getattr(library(), f"keel_{function}")(*plain) != 0:
        raise KeelError(library().keel_last_error().decode())


def space_of(name: str) -> Any:
    space = ctypes.pointer(Space())
    call("space_parse", name, space)
    return space


class Handle(c_void_p):
    """An object of the C API, which `function` makes and which is released with this."""

    def __init__(self, kind: str, function: str | None, *arguments: Any) -> None:
        super().__init__(None if function else arguments[0])
        if function:
            call(function, *arguments, byref(self))
        weakref.finalize(self, getattr(library(), f"keel_{kind}_release"), c_void_p(self.value))


class Value(Handle):
    owner: object
    """What keeps the memory of a wrapped value."""

    @staticmethod
    def wrap(address: int, dtype: Any, shape: Sequence[int], space: str, owner: object) -> "Value":
        code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        tensor = Tensor(address, (c_int64 * len(shape))(*shape), None, len(shape), code, space_of(space))
        value = Value("value", "value_wrap", byref(tensor), None, None)
        value.owner = owner
        return value

    @staticmethod
    def of(array: Array) -> "Value":
        assert array.flags.c_contiguous
        return Value.wrap(array.ctypes.data, array.dtype, array.shape, "cpu", array)

    @property
    def address(self) -> int:
        return int(library().keel_value_view(self).contents.data)

    def blank(self) -> Array:
        tensor = library().keel_value_view(self).contents
        return np.empty(tensor.dims[: tensor.rank], onnx.helper.tensor_dtype_to_np_dtype(tensor.dtype))


def options_for(providers: Sequence[str]) -> Handle:
    options = Handle("options", "options_create", None)
    for provider in providers:
        call("options_add_provider", options, provider)
    return options


class Runtime(Handle):
    @staticmethod
    def on(*providers: str) -> "Runtime":
        return Runtime("runtime", "runtime_create", options_for(providers))

    def allocator(self, space: str) -> Handle:
        return Handle("allocator", "runtime_allocator", self, space)

    def empty(self, like: Array, space: str) -> Value:
        dtype, dims = onnx.helper.np_dtype_to_tensor_dtype(like.dtype), (c_int64 * like.ndim)(*like.shape)
        return Value("value", "allocator_create_value", self.allocator(space), dtype, dims, like.ndim)

    def copy(self, source: Value, target: Value, stream: c_void_p | None = None) -> None:
        call("runtime_copy", self, source, target, stream)

    def put(self, array: Array, space: str) -> Value:
        value = self.empty(array, space)
        self.copy(Value.of(array), value)
        return value

    def get(self, value: Value) -> Array:
        array = value.blank()
        self.copy(value, Value.of(array))
        return array

    def stream(self, space: str) -> c_void_p:
        stream = c_void_p()
        call("runtime_create_stream", self, space_of(space), byref(stream))
        return stream

    def stats(self, space: str) -> dict[str, int]:
        found: dict[str, int] = {}
        report = CFUNCTYPE(None, c_void_p, c_char_p, c_int64)(
            lambda _, key, n: found.update({key.decode(): n})
        )
        call("allocator_get_stats", self.allocator(space), report, None)
        return found

    def transfers(self) -> dict[tuple[str, str], tuple[int, int]]:
        """The count and the bytes of each direction."""
        found = {}

        def note(_: int, source: bytes, target: bytes, count: int, size: int) -> None:
            found[source.decode(), target.decode()] = count, size

        call(
            "runtime_get_transfers",
            self,
            CFUNCTYPE(None, c_void_p, c_char_p, c_char_p, c_int64, c_int64)(note),
            None,
        )
        return found


class Session:
    def __init__(self, model: Path | onnx.ModelProto, *providers: str) -> None:
        if isinstance(model, Path):
            self.handle = Handle("session", "session_create", str(model), options_for(providers))
        else:
            data = model.SerializeToString()
            self.handle = Handle(
                "session", "session_create_from_bytes", data, c_size_t(len(data)), options_for(providers)
            )
        self.runtime = Runtime("runtime", "session_runtime", self.handle)
        count = library().keel_session_io_count(self.handle, OUTPUT)
        self.outputs = [
            library().keel_session_io(self.handle, OUTPUT, c_size_t(i)).contents.name.decode()
            for i in range(count)
        ]

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        binding = Binding(self, {name: Value.of(array) for name, array in feeds.items()}, "cpu")
        binding.run()
        return binding.arrays()


class Binding:
    def __init__(
        self, session: Session, inputs: Mapping[str, Value], outputs: str | Mapping[str, Value]
    ) -> None:
        """`outputs` is the space for all of them, or a value for each."""
        self.session = session
        self.handle = Handle("binding", "binding_create", session.handle)
        self.bound: dict[tuple[str, str], Value] = {}
        for name, value in inputs.items():
            self.bind("input", name, value)
        for name in session.outputs:
            if isinstance(outputs, str):
                call("binding_bind_output_to_space", self.handle, name, space_of(outputs))
            else:
                self.bind("output", name, outputs[name])

    def bind(self, role: str, name: str, value: Value) -> None:
        call(f"binding_bind_{role}", self.handle, name, value)
        self.bound[role, name] = value

    def set_stream(self, space: str, stream: c_void_p) -> None:
        call("binding_set_stream", self.handle, space_of(space), stream)

    def run(self) -> None:
        call("binding_run", self.handle, None)

    def synchronize(self) -> None:
        call("binding_synchronize", self.handle)

    def output(self, index: int = 0) -> Value:
        address = library().keel_binding_value(self.handle, OUTPUT, c_size_t(index))
        library().keel_value_retain(c_void_p(address))
        return Value("value", None, address)

    def arrays(self) -> list[Array]:
        return [self.session.runtime.get(self.output(i)) for i in range(len(self.session.outputs))]

    def first(self) -> Array:
        return self.session.runtime.get(self.output())
