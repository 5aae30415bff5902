"""ONNX Runtime behind FastAPI: the binary tensor protocol, with nothing that the benchmark does not need.

One thread a worker, and the run on the event loop itself, which spares it FastAPI's thread pool.
"""

import json
import os

import numpy as np
import onnxruntime
from fastapi import FastAPI, Request, Response

JSON_SIZE = "inference-header-content-length"
DTYPES: dict[str, np.dtype[np.generic]] = {"FP32": np.dtype(np.float32), "INT64": np.dtype(np.int64)}
DATATYPES = {dtype: name for name, dtype in DTYPES.items()}

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(os.environ["MODEL"], options, providers=["CPUExecutionProvider"])
names = [output.name for output in session.get_outputs()]
app = FastAPI()


@app.post("/v2/models/m/infer")
async def infer(request: Request) -> Response:
    body = await request.body()
    offset = int(request.headers[JSON_SIZE])
    feeds = {}
    for item in json.loads(body[:offset])["inputs"]:
        end = offset + item["parameters"]["binary_data_size"]
        feeds[item["name"]] = np.frombuffer(body[offset:end], DTYPES[item["datatype"]]).reshape(item["shape"])
        offset = end
    arrays = session.run(names, feeds)
    outputs = [
        {
            "name": name,
            "datatype": DATATYPES[y.dtype],
            "shape": y.shape,
            "parameters": {"binary_data_size": y.nbytes},
        }
        for name, y in zip(names, arrays, strict=True)
    ]
    head = json.dumps({"model_name": "m", "outputs": outputs}).encode()
    content = b"".join([head, *(y.tobytes() for y in arrays)])
    return Response(content, headers={JSON_SIZE: str(len(head))}, media_type="application/octet-stream")
