from contextlib import ExitStack

import pytest
import yaml

from tests.serving import Server


@pytest.fixture
def serve(shell):
    """Serves models in ONNX's text syntax. `entry` has the keys of each, and the rest are of `server`."""
    with ExitStack() as servers:

        def start(models, entry=None, **server):
            entries = [
                {"name": name, "path": shell.model(text, f"{index}.onnx"), **(entry or {})}
                for index, (name, text) in enumerate(models.items())
            ]
            config = shell.file("deploy.yaml", yaml.safe_dump({"models": entries, "server": server}))
            return servers.enter_context(Server(shell.folder / config))

        yield start
