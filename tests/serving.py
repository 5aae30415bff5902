"""Starts `keel serve` on a free port of the loopback interface, and speaks its protocol."""

import http.client
import json
import queue
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import np_to_triton_dtype, triton_to_np_dtype

from tests.checkout import KEEL

HOST = "127.0.0.1"
JSON_SIZE = "Inference-Header-Content-Length"
PATIENCE = 60
"""Seconds, after which a wait has failed."""
Tensors = Mapping[str, NDArray[Any]]


def encode(inputs: Tensors, binary: bool = True) -> tuple[bytes, dict[str, str]]:
    """A request's body and headers. It asks for outputs in the form of its inputs."""
    items = [
        {"name": name, "datatype": np_to_triton_dtype(array.dtype), "shape": array.shape}
        | ({"parameters": {"binary_data_size": array.nbytes}} if binary else {"data": array.ravel().tolist()})
        for name, array in inputs.items()
    ]
    head = json.dumps({"inputs": items, "parameters": {"binary_data_output": binary}}).encode()
    if not binary:
        return head, {}
    return b"".join([head, *(array.tobytes() for array in inputs.values())]), {JSON_SIZE: str(len(head))}


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """With names in lower case."""
    body: bytes

    @classmethod
    def of(cls, response: http.client.HTTPResponse) -> Self:
        headers = {name.lower(): value for name, value in response.getheaders()}
        return cls(response.status, headers, response.read())

    @classmethod
    def read(cls, connection: socket.socket) -> Self:
        response = http.client.HTTPResponse(connection)
        response.begin()
        return cls.of(response)

    def error(self, status: int) -> str:
        assert (self.status, self.headers["content-type"]) == (status, "application/json"), self
        return str(json.loads(self.body.decode())["error"])

    def outputs(self) -> Tensors:
        """For numbers only."""
        assert self.status == 200, self
        offset = int(self.headers.get(JSON_SIZE.lower(), len(self.body)))
        outputs = {}
        for item in json.loads(self.body[:offset])["outputs"]:
            dtype = triton_to_np_dtype(item["datatype"])
            size = item.get("parameters", {}).get("binary_data_size", 0)
            data = item["data"] if "data" in item else np.frombuffer(self.body[offset : offset + size], dtype)
            outputs[item["name"]] = np.array(data, dtype).reshape(item["shape"])
            offset += size
        return outputs


def send(port: int, path: str, body: Any = None, headers: Mapping[str, str] | None = None) -> Answer:
    """POST if there is a body, and otherwise GET."""
    connection = http.client.HTTPConnection(HOST, port, timeout=PATIENCE)
    try:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        return Answer.of(connection.getresponse())
    finally:
        connection.close()


def wire(path: str, body: bytes, headers: Mapping[str, str]) -> bytes:
    """A whole POST request."""
    fields = {"Host": HOST, "Content-Length": str(len(body)), **headers}
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} did not come true")
        time.sleep(0.01)


class Server:
    """On leaving a `with` block, it must stop cleanly."""

    def __init__(self, config: Path, *arguments: str, keel: Path = KEEL, **popen: Any) -> None:
        self.config = config
        command: list[str | Path] = [keel, "serve", config, "--port", "0", *arguments]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8", **popen)
        self.log: list[str] = []
        self._lines: queue.Queue[str | None] = queue.Queue()
        threading.Thread(target=self._read_log, daemon=True).start()
        self.address = self.expect("listening on").split("//")[1]
        self.port = int(self.address.rpartition(":")[2])

    def _read_log(self) -> None:
        assert self.process.stderr
        with self.process.stderr as lines:
            for line in lines:
                self._lines.put(line.rstrip("\n"))
        self._lines.put(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        assert status == 0, f"status {status}: {self.log}"

    def expect(self, text: str) -> str:
        """Waits for the next line of the log that holds `text`."""
        while (line := self._lines.get(timeout=PATIENCE)) is not None:
            self.log.append(line)
            if text in line:
                return line
        raise RuntimeError(f"keel serve ended with status {self.process.wait()}: {self.log}")

    def reload(self) -> str:
        """Returns the server's verdict."""
        self.process.send_signal(signal.SIGHUP)
        return self.expect("reloaded").removeprefix("keel: ")

    def connect(self, first_bytes: bytes = b"") -> socket.socket:
        connection = socket.create_connection((HOST, self.port), PATIENCE)
        connection.sendall(first_bytes)
        return connection

    def send(self, path: str, body: Any = None, headers: Mapping[str, str] | None = None) -> Answer:
        return send(self.port, path, body, headers)

    def infer(self, model: str, inputs: Tensors, binary: bool = True) -> Answer:
        return self.send(f"/v2/models/{model}/infer", *encode(inputs, binary))

    def begin(self, model: str, inputs: Tensors) -> socket.socket:
        """Sends a request, and leaves it to Answer.read to wait."""
        return self.connect(wire(f"/v2/models/{model}/infer", *encode(inputs)))

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series that have these labels, of which there must be one or more."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.send("/metrics").body.decode())
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        assert values, f"there is no {name} with {labels}"
        return sum(values)
