"""A matrix product in Triton, with its autotuner. CuPy stands in for PyTorch, whose ROCm build is not on PyPI."""

import cupy as cp
import triton
import triton.language as tl
from triton.backends.amd import driver as amd

SIZE = 1024
TILE = 64


class Driver(amd.HIPDriver):
    def __init__(self):
        self.utils, self.launcher_cls = amd.HIPUtils(), amd.HIPLauncher

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


class Matrix:
    dtype = tl.float16

    def __init__(self):
        self.memory = cp.cuda.alloc(2 * SIZE * SIZE)

    def data_ptr(self):
        return self.memory.ptr


def measure(launch, quantiles):
    launch()
    start, end = cp.cuda.Event(), cp.cuda.Event()
    start.record()
    for _ in range(10):
        launch()
    end.record()
    end.synchronize()
    return [cp.cuda.get_elapsed_time(start, end)] * len(quantiles)


triton.runtime.driver.set_active(Driver())
CONFIGS = [triton.Config({"tile": TILE, "depth": depth}, num_warps=4) for depth in (16, 32, 64)]


@triton.autotune(CONFIGS, key=["size"], do_bench=measure)
@triton.jit
def matmul_kernel(a, b, c, size, tile: tl.constexpr, depth: tl.constexpr):
    rows = tl.program_id(0) * tile + tl.arange(0, tile)
    columns = tl.program_id(1) * tile + tl.arange(0, tile)
    inner = tl.arange(0, depth)
    total = tl.zeros((tile, tile), tl.float32)
    for at in range(0, size, depth):
        left = tl.load(a + rows[:, None] * size + at + inner[None, :])
        right = tl.load(b + (at + inner[:, None]) * size + columns[None, :])
        total += tl.dot(left, right)
    tl.store(c + rows[:, None] * size + columns[None, :], total.to(tl.float16))


matrices = [Matrix() for _ in range(3)]
for _ in range(20):
    matmul_kernel[(SIZE // TILE, SIZE // TILE)](*matrices, SIZE)
cp.cuda.Device().synchronize()
print("done")
