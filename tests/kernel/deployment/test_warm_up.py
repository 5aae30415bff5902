"""A deployment's warm-up runs belong to its sessions, whoever makes them."""

import json

import numpy as np
import pytest

import keel

# It fails unless the mask has the shape of the ids, and is all ones.
MASKED = """(int64[B, T] ids, int32[B, T] Mask, float[B, 4] x) => (float[B, 4] y, float[B, T] z)
    <float[1] table = {5}, int64 one = {1}> {
    y = Neg(x)
    wide = Cast <to = 7> (Mask)
    both = Concat <axis = 0> (ids, wide)
    top = ReduceMax <keepdims = 0> (both)
    first = Sub(top, one)
    rows = Add(ids, first)
    index = Abs(rows)
    z = Gather(table, index)
}"""
NEG = "(float[N] x) => (float[N] y) { y = Neg(x) }"


def deploy(shell, model, warmup):
    shell.model(model, "m.onnx")
    return shell.file("deploy.yaml", f"models: [{{path: m.onnx, providers: [sim], warmup: {warmup}}}]")


def test_the_command_and_the_bindings_warm_up_alike(shell):
    file = deploy(shell, NEG, "[{x: [100]}, {}]")
    session = keel.InferenceSession(shell.folder / file)
    assert session.runtime.allocator("sim:0").stats()["NumKernels"] == 2

    np.save(shell.folder / "x.npy", np.ones(3, np.float32))
    shell.output("run", file, "-i", "x=x.npy", "--stats", "stats.json")
    assert json.loads((shell.folder / "stats.json").read_text())["allocators"]["sim:0"]["NumKernels"] == 3


def test_other_inputs_take_their_sizes_by_name_and_masks_are_ones(shell):
    keel.InferenceSession(shell.folder / deploy(shell, MASKED, "[{ids: 2x16}]"))
    with pytest.raises(keel.InvalidArgument, match=r"the warm-up at .*Gather"):
        keel.InferenceSession(shell.folder / deploy(shell, MASKED.replace("Mask", "kinds"), "[{ids: 2x16}]"))


@pytest.mark.parametrize(
    ("model", "warmup", "message"),
    [
        (NEG, "[{y: [1]}]", "the model has no input 'y'"),
        (NEG.replace("float[N] x", "float[] x"), "[{}]", "does not say what rank input 'x' has"),
        ("(seq(float) x) => (int64 y) { y = SequenceLength(x) }", "[{}]", "cannot be made up"),
    ],
)
def test_a_failure_names_its_place(shell, model, warmup, message):
    with pytest.raises(keel.InvalidArgument, match=f"the warm-up at .*deploy.yaml:1:52: .*{message}"):
        keel.InferenceSession(shell.folder / deploy(shell, model, warmup))
