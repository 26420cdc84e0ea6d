"""Spreads calibration over a Dask cluster. The merged statistics are those of one run over all the samples.

    python calibrate_with_dask.py model.onnx samples.npy model.rq [--scheduler ADDRESS]

Without an address it starts a cluster on this machine. The workers need requant, and no shared file.
"""

import argparse
from pathlib import Path

import dask.array
import numpy as np
from dask.delayed import delayed
from dask.distributed import Client

import requant


def calibrate_on(client: Client, model: requant.Model, samples: dask.array.Array) -> requant.Statistics:
    """Each chunk of `samples`, which are split only along their first axis, is calibrated where it lies."""
    calibrate = delayed(requant.calibrate)
    everywhere = client.scatter(model, broadcast=True)
    parts = [calibrate(everywhere, chunk, keep_samples=128) for chunk in samples.to_delayed().ravel()]
    return requant.Statistics.merge(client.gather(client.compute(parts)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--scheduler")
    parser.add_argument("--chunk", type=int, default=256, help="samples in a task")
    given = parser.parse_args()

    model = requant.load(given.model)
    stored = np.load(given.samples, mmap_mode="r")
    samples = dask.array.from_array(stored, chunks=(given.chunk, *stored.shape[1:]))
    with Client(given.scheduler) as client:
        statistics = calibrate_on(client, model, samples)
    print(requant.quantize(model, stats=statistics, output=given.output))


if __name__ == "__main__":
    main()
