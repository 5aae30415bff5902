"""Batch inference over Parquet files, on a Ray cluster whose nodes all have the `keel` package.

    python ray_batch.py configs/quickstart.yaml images/ digits/ --actors 2

Each of the model's inputs is a column of that name. The result has the other columns, one for each output,
and `node`, which says where the row was computed. Every node must see the deployment, its model and both
folders at the same paths. RAY_ADDRESS chooses the cluster; without one, Ray starts its own on this machine.
"""

import argparse
from pathlib import Path
from typing import Any

import ray
from numpy.typing import NDArray

import keel

Columns = dict[str, NDArray[Any]]


class Predictor:
    """Ray makes one in each actor, so the model loads once an actor and not once a batch."""

    def __init__(self, deployment: Path, model: str | None, threads: int) -> None:
        options = keel.SessionOptions()
        options.intra_op_num_threads = threads  # the actor's share of its node
        self.session = keel.InferenceSession.from_deployment(deployment, model, options)

    def __call__(self, batch: Columns) -> dict[str, Any]:
        feeds = {each.name: batch.pop(each.name) for each in self.session.get_inputs()}
        names = [each.name for each in self.session.get_outputs()]
        arrays = self.session.run(names, feeds)
        node = [ray.get_runtime_context().get_node_id()] * len(arrays[0])
        return batch | dict(zip(names, arrays, strict=True)) | {"node": node}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "deployment", "source", "destination":
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--model", help="which of the deployment's models, if it has several")
    parser.add_argument("--actors", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="for each actor")
    parser.add_argument("--batch-size", type=int, default=256)
    options = parser.parse_args()

    ray.data.read_parquet(str(options.source)).map_batches(
        Predictor,
        fn_constructor_args=(options.deployment, options.model, options.threads),
        compute=ray.data.ActorPoolStrategy(size=options.actors),
        num_cpus=options.threads,
        batch_size=options.batch_size,
    ).write_parquet(str(options.destination))


if __name__ == "__main__":
    main()
