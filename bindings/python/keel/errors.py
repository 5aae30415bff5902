"""What Keel raises. Each error is also the built-in exception that a Python program would expect."""


class Error(RuntimeError):
    """The base of Keel's errors, and the type of those with no better one."""


class InvalidArgument(Error, ValueError):
    """A wrong name, type, shape, option or run-time value."""


class InvalidModel(Error, ValueError):
    """The file is not a valid ONNX model."""


class Unsupported(Error, NotImplementedError):
    """Valid, but no provider offers it."""


class NotFound(Error, LookupError):
    """A file, plugin or device is missing."""


class OutOfMemory(Error, MemoryError):
    """The system has no more, or a memory limit was reached. The session stays usable."""


class DeviceError(Error):
    """A device reported a failure."""


class Cancelled(Error):
    """RunOptions.terminate or RunOptions.timeout stopped the run."""


# By the numbers of keel_code, in keel/types.h.
BY_CODE: dict[int, type[Error]] = dict(
    enumerate(
        [Error, InvalidArgument, InvalidModel, Unsupported, NotFound, OutOfMemory, DeviceError, Cancelled], 1
    )
)
