"""Five steps of a small CuPy job, with roctx ranges: compiled kernels, hipBLAS, and copies both ways."""

import cupy as cp
import numpy as np
from cupy.cuda import nvtx

weights = cp.ones((512, 512), cp.float32)
for _ in range(5):
    nvtx.RangePush("load")
    batch = cp.asarray(np.ones((2048, 512), np.float32))
    nvtx.RangePop()
    nvtx.RangePush("forward")
    result = cp.maximum(batch @ weights, 0) * 2 + 1
    float((result * result).sum())
    nvtx.RangePop()
    cp.get_default_memory_pool().free_all_blocks()
print("done")
