// An ordinary HIP program with four kernels, each held back by something else.
#include <hip/hip_runtime.h>

#include "common/check.h"

constexpr unsigned kCount = 1U << 25;
constexpr unsigned kGroup = 256;
constexpr unsigned kTile = 32;
constexpr int kSteps = 10;

// Memory bandwidth: twelve bytes moved for every two FLOP.
__global__ void stream_triad(float *a, const float *b, const float *c, float scale) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    a[i] = b[i] + scale * c[i];
}

// Arithmetic: hundreds of multiply-adds for each load.
__global__ void polynomial(float *a, float coefficient, unsigned degree) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    const float x = a[i];
    float y = coefficient;
    for (unsigned term = 0; term < degree; term++) y = fmaf(y, x, coefficient);
    a[i] = y;
}

// LDS bank conflicts: neighbouring lanes read words that are a whole row apart.
__global__ void column_sums(float *sums, const float *a) {
    __shared__ float tile[kTile][kTile];
    const unsigned i = blockIdx.x * kTile * kTile + threadIdx.y * kTile + threadIdx.x;
    tile[threadIdx.y][threadIdx.x] = a[i];
    __syncthreads();
    float sum = 0;
    for (unsigned k = 0; k < kTile; k++) sum += tile[threadIdx.x][(k + threadIdx.y) % kTile];
    sums[i] = sum;
}

// Too small: four workgroups for the whole GPU.
__global__ void final_sum(float *total, const float *sums, unsigned count) {
    float sum = 0;
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) sum += sums[i];
    atomicAdd(total, sum);
}

int main() {
    hipDeviceProp_t gpu;
    OK(hipGetDeviceProperties(&gpu, 0));
    float *a = nullptr, *b = nullptr, *c = nullptr, *total = nullptr;
    for (float **array : {&a, &b, &c}) OK(hipMalloc(array, kCount * sizeof(float)));
    OK(hipMalloc(&total, sizeof(float)));
    float result = 0;
    OK(hipMemcpy(total, &result, sizeof result, hipMemcpyHostToDevice));
    for (int step = 0; step < kSteps; step++) {
        stream_triad<<<kCount / kGroup, kGroup>>>(a, b, c, 0.5F);
        polynomial<<<kCount / kGroup, kGroup>>>(a, 0.25F, 512);
        column_sums<<<kCount / (kTile * kTile) / 4, dim3(kTile, kTile)>>>(c, a);
        final_sum<<<4, kGroup>>>(total, c, kCount / 32);
    }
    OK(hipMemcpy(&result, total, sizeof result, hipMemcpyDeviceToHost));
    SAY("demo: %d steps on %s", kSteps, gpu.name);
}
