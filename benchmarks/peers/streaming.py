"""acquire-zarr, streaming the same frames with Blosc LZ4: the faster of its shuffles and chunkings."""

import json
import statistics
import sys
import tempfile
import time
from importlib.metadata import version

import acquire_zarr as az
import numpy as np


def stream(frames, count, shuffle, tiles):
    sizes = {"t": (0, 1), "y": (frames.shape[1],) * 2, "x": (frames.shape[2], frames.shape[2] // tiles)}
    dimensions = [
        az.Dimension(
            name=name,
            kind=az.DimensionType.TIME if name == "t" else az.DimensionType.SPACE,
            array_size_px=size,
            chunk_size_px=chunk,
            shard_size_chunks=1,
        )
        for name, (size, chunk) in sizes.items()
    ]
    compression = az.CompressionSettings(
        compressor=az.Compressor.BLOSC1, codec=az.CompressionCodec.BLOSC_LZ4, level=1, shuffle=shuffle
    )
    array = az.ArraySettings(
        output_key="raw", dimensions=dimensions, data_type=np.uint16, compression=compression
    )
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        writer = az.ZarrStream(az.StreamSettings(store_path=f"{folder}/store.zarr", arrays=[array]))
        for index in range(count):
            writer.append(frames[index % len(frames)])
        writer.close()
        return time.perf_counter() - start


given = np.load(sys.argv[1])
frames, count = given["frames"], int(given["count"])
az.set_log_level(az.LogLevel.NONE)
layouts = [(shuffle, tiles) for shuffle in (1, 2) for tiles in (1, 2)]
best = min(layouts, key=lambda layout: stream(frames, count // 4, *layout))
median_s = statistics.median(stream(frames, count, *best) for _ in range(3))
print(json.dumps({"seconds": median_s, "name": f"acquire-zarr {version('acquire-zarr')}"}))
