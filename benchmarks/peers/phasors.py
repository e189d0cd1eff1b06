"""PhasorPy's transform, by the faster of its two methods."""

import json
import os
import sys
from functools import partial

import numpy as np
import phasorpy
from phasorpy.phasor import phasor_from_signal

from benchmarks.harness import seconds

given = np.load(sys.argv[1])
transform = partial(
    phasor_from_signal,
    given["decays"],
    axis=int(given["axis"]),
    harmonic=given["harmonics"].tolist(),
    dtype=np.float32,
    num_threads=os.cpu_count(),
)
fastest = min(seconds(partial(transform, use_fft=False)), seconds(partial(transform, use_fft=True), 1))
last_row_s = transform(use_fft=False)[2][-1, -1].tolist()
print(json.dumps({"name": f"PhasorPy {phasorpy.__version__}", "seconds": fastest, "last_row_s": last_row_s}))
