"""Inputs for the fuzz targets to start from, all of them the project's own."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from tests.cases import parse
from tests.checkout import ROOT
from tests.reliability.models import MODELS

LARGEST = 1 << 14
SUFFIXES = {"model": ".onnx", "npy": ".npy", "deployment": ".yaml", "request": ".json"}


def arrays() -> Iterator[bytes]:
    for code in "?", "i1", "<i4", ">i8", "f2", ">f4", "c8", "S3", ">U2":
        array = np.arange(6).reshape(1, 2, 3).astype(code)
        for version, layout in ((1, 0), array), ((2, 0), array.copy("F")), ((3, 0), array[:, :0]):
            stream = io.BytesIO()
            np.lib.format.write_array(stream, layout, version)
            yield stream.getvalue()


def requests() -> Iterator[bytes]:
    wishes = {"id": "a", "outputs": [{"name": "y", "parameters": {"binary_data": True}}]}
    for datatype, item, raw in (
        *((name, 1, bytes(size)) for name, size in (("UINT8", 1), ("INT16", 2), ("INT32", 4), ("UINT64", 8))),
        *((name, -2.5e3, bytes(size)) for name, size in (("FP16", 2), ("BF16", 2), ("FP32", 4), ("FP64", 8))),
        ("BOOL", True, b"\1"),
        ("BYTES", "né", b"\2\0\0\0ab"),
    ):
        tensor = {"name": "x", "datatype": datatype, "shape": [2, 1]}
        nested = {**tensor, "name": "z", "data": [[item], [item]]}
        yield json.dumps({"inputs": [{**tensor, "data": [item, item]}, nested], **wishes}).encode()
        binary = {**tensor, "parameters": {"binary_data_size": 2 * len(raw)}}
        head = json.dumps({"inputs": [binary], "parameters": {"binary_data_output": True}})
        yield f"{len(head)}\n{head}".encode() + 2 * raw


def basic(target: str) -> list[bytes]:
    made = {
        "model": (parse(text).SerializeToString() for text in MODELS.values()),
        "npy": arrays(),
        "request": requests(),
    }
    shipped = sorted((ROOT / "configs").rglob(f"*{SUFFIXES[target]}"))
    return [*made.get(target, ()), *(file.read_bytes() for file in shipped)]


def self_contained(file: Path) -> tuple[object, bytes]:
    """What sets a model apart, and its bytes. Small inputs, such as axes, become weights."""
    try:
        model = onnx.load(file, load_external_data=False)
        weights = {weight.name for weight in model.graph.initializer}
        for i, declared in reversed(list(enumerate(model.graph.input))):
            data = file.parent / "test_data_set_0" / f"input_{i}.pb"
            if declared.name in weights or not declared.type.HasField("tensor_type") or not data.exists():
                continue
            tensor = onnx.load_tensor(data)
            if i > 0 and len(tensor.raw_data) <= 64:
                tensor.name = declared.name
                model.graph.initializer.append(tensor)
                del model.graph.input[i]
            else:
                declared.type.CopyFrom(
                    onnx.helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims))
                )
    except DecodeError:
        return file, file.read_bytes()
    nodes = tuple((n.op_type, len(n.input), *(a.name for a in n.attribute)) for n in model.graph.node)
    return nodes, model.SerializeToString()


def harvest(target: str, folder: Path) -> list[bytes]:
    """From the files that tests have left in a folder."""
    found: dict[object, bytes] = {}
    for file in sorted(folder.rglob(f"*{SUFFIXES[target]}")):
        # That one holds a test's tolerances.
        if file.name != "data.json" and file.is_file() and file.stat().st_size <= LARGEST:
            key, contents = self_contained(file) if target == "model" else (file.read_bytes(),) * 2
            found.setdefault(key, contents)
    return list(found.values())


def write(seeds: list[bytes], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"seed-{i}" for i in range(len(seeds))]
    for file, contents in zip(files, seeds, strict=True):
        file.write_bytes(contents)
    return files
