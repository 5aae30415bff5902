"""Runs the Ray example on a cluster of two workers, and saves its columns as an .npz file.

Usage: ray_cluster.py EXAMPLE DEPLOYMENT IMAGES.npy RESULT.npz
"""

import os
import socket
import subprocess
import sys

import numpy as np
import pyarrow.parquet
import ray
from ray.cluster_utils import Cluster

STORE_BYTES = 100 << 20
FILES = 6


def main() -> None:
    example, deployment, images, result = sys.argv[1:]
    # Ray listens on every interface, and takes code from whoever connects.
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this must run in a network namespace that has only loopback")
    cluster = Cluster()
    try:
        # The head computes nothing, and neither worker has room for both actors.
        for processors in 0, 3, 3:
            cluster.add_node(num_cpus=processors, include_dashboard=False, object_store_memory=STORE_BYTES)
        ray.init(address=cluster.address)
        pixels = np.load(images)
        rows = ray.data.range(len(pixels), override_num_blocks=FILES)
        rows.map_batches(lambda batch: batch | {"image": pixels[batch["id"]]}).write_parquet("images")
        command = [sys.executable, example, deployment, "images", "digits", "--threads=2"]
        subprocess.run(command, check=True, env=os.environ | {"RAY_ADDRESS": cluster.address})
        table = pyarrow.parquet.read_table("digits")
        arrays = {name: np.array(values) for name, values in table.to_pydict().items()}
        np.savez(result, allow_pickle=False, **arrays)
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    main()
