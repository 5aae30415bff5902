"""Cuts a speech model at the values whose rounding its waveform amplifies, so that engines can be compared.

On some inputs Piper amplifies its encoder's rounding so much that ONNX Runtime differs from itself by 6e-4
when its optimisations are turned off. Kokoro takes the sine of a long sum of phases, and the angle of
spectral bins that hold nothing but rounding noise.
"""

import onnx

from tests.models import zoo
from tests.models.inputs import Array, Feeds

GENERATOR = "/decoder/decoder/generator"
# With their ranks.
SENSITIVE = {
    "piper": {"/enc_p/proj/Conv_output_0": 3, "/Mul_7_output_0": 3},
    "kokoro": {f"{GENERATOR}/m_source/l_sin_gen/Transpose_3_output_0": 3, f"{GENERATOR}/STFT_output_0": 4},
}


def any_shape(name: str, rank: int) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * rank)


def exposed(name: str) -> onnx.ModelProto:
    """The model, with its sensitive values as further outputs."""
    model = onnx.load(zoo.model_path(name))
    model.graph.output.extend(map(any_shape, SENSITIVE[name], SENSITIVE[name].values()))
    return model


def cut(name: str) -> onnx.ModelProto:
    """Likewise, and every node still runs, but the readers of those values read further inputs instead."""
    model = exposed(name)
    names = {value: f"given_{number}" for number, value in enumerate(SENSITIVE[name])}
    for node in model.graph.node:
        node.input[:] = [names.get(value, value) for value in node.input]
    model.graph.input.extend(map(any_shape, names.values(), SENSITIVE[name].values()))
    return model


def given(exposed_outputs: list[Array]) -> Feeds:
    """The cut model's further inputs."""
    return {f"given_{number}": array for number, array in enumerate(exposed_outputs[1:])}


def in_float64(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy in which every float32 is a float64. The model must have no subgraphs."""
    narrow, wide = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE
    model = onnx.ModelProto.FromString(model.SerializeToString())
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    for tensor in [*model.graph.initializer, *(attribute.t for attribute in attributes)]:
        if tensor.data_type == narrow:
            array = onnx.numpy_helper.to_array(tensor).astype("float64")
            tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    for attribute in attributes:
        if attribute.name in ("to", "dtype") and attribute.i == narrow:
            attribute.i = wide
    for value in [*model.graph.input, *model.graph.output]:
        if value.type.tensor_type.elem_type == narrow:
            value.type.tensor_type.elem_type = wide
    model.graph.ClearField("value_info")
    return model
