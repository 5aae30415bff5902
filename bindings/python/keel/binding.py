"""Inputs and outputs that stay bound from run to run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from keel import _native
from keel._types import ElementType, number_of
from keel.errors import InvalidArgument
from keel.runtime import space_name
from keel.value import OrtValue, to_target

if TYPE_CHECKING:
    from keel.session import InferenceSession


class IOBinding(_native.Binding):
    """For one thread at a time. A wrong name, type or shape fails as it is bound."""

    def __init__(self, session: "InferenceSession") -> None:
        super().__init__(session)
        self._session, self._session_runtime = session, session.runtime

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Binds anything that `run` takes. Each run reads a dense array anew; any other is copied now."""
        self._bind_input(name, self._session._to_value(name, arr_on_cpu))

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        """Binds an OrtValue or a DLPack tensor, on any device."""
        # A decoder binds each layer's cache anew on every token.
        if isinstance(ortvalue, OrtValue):
            self._bind_input(name, ortvalue._value)
        else:
            self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the memory alive while it is bound."""
        space = space_name(device_type, device_id)
        self._bind_input(name, _native.Value.wrap(buffer_ptr, number_of(element_type), shape, space, None))

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        """Each run writes into this OrtValue, NumPy array or DLPack tensor, which may be an input too."""
        self._bind_output(name, to_target(ortvalue))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run leaves a new value on the device, of whatever shape it produced."""
        space = space_name(device_type, device_id)
        if buffer_ptr is None:
            self._bind_output_to_space(name, space)
        elif element_type is None or shape is None:
            raise InvalidArgument("buffer_ptr needs element_type and shape")
        else:
            self._bind_output(
                name, _native.Value.wrap(buffer_ptr, number_of(element_type), shape, space, None)
            )

    def get_input_names(self) -> list[str]:
        return list(self._inputs())

    def get_output_names(self) -> list[str]:
        return list(self._outputs())

    def get_outputs(self) -> list[OrtValue]:
        """In binding order."""
        outputs = []
        for name, value in self._outputs().items():
            if value is None:
                raise InvalidArgument(f"output '{name}' has no value until a run has succeeded")
            outputs.append(OrtValue(value, self._session_runtime))
        return outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Copies, which later runs leave alone."""
        self.synchronize_outputs()
        return [
            output.numpy().copy()
            if output.is_tensor() and output.device_name() == "cpu"
            else output.to_python()
            for output in self.get_outputs()
        ]

    def synchronize_inputs(self) -> None:
        """Waits until queued runs have read their inputs. Binding itself queues nothing."""
        self.synchronize_outputs()

    def set_stream(self, stream: _native.Stream | int, device_type: str = "cuda", device_id: int = 0) -> None:
        """Runs queue their work on this stream, and return without waiting for it.

        An integer is the device's own handle, such as torch.cuda.Stream.cuda_stream.
        """
        if isinstance(stream, int):
            self._set_stream(space_name(device_type, device_id), stream)
        else:
            self._set_stream(stream)
