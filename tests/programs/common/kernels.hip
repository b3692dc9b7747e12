#include <hip/hip_ext.h>
#include <hip/hip_runtime.h>

#include "kernels.h"

namespace {
constexpr unsigned kGroup = 256;
constexpr uint64_t kNsPerWallClockTick = 10;

unsigned groups_for(uint32_t count) { return (count + kGroup - 1) / kGroup; }
__device__ uint32_t global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ uint32_t load(const uint32_t *word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE); }

__device__ void meet(uint32_t *arrived, uint32_t parties) {
    if (global_id() == 0) atomicAdd_system(arrived, 1);
    while (load(arrived) < parties) __builtin_amdgcn_s_sleep(1);
}
}  // namespace

__device__ uint32_t module_total;

__global__ void empty() {}
__global__ void matrix_multiply() {}
__global__ void rendezvous(uint32_t *arrived, uint32_t parties) { meet(arrived, parties); }
__global__ void ncclDevKernel_Generic(uint32_t *arrived, uint32_t parties) { meet(arrived, parties); }
__global__ void bump_module_total(uint32_t amount) { module_total += amount; }

namespace shapes {
template <class T>
__global__ void scale(T *data, T factor) {
    data[threadIdx.x] *= factor;
}
}  // namespace shapes

__global__ void spin_for(uint64_t ns) {
    const uint64_t start = wall_clock64();
    while ((wall_clock64() - start) * kNsPerWallClockTick < ns) __builtin_amdgcn_s_sleep(1);
}

__global__ void wait_for_flag(const uint32_t *flag) {
    while (load(flag) == 0) __builtin_amdgcn_s_sleep(1);
}

__global__ void saxpy(float *y, const float *x, float a, uint32_t count) {
    if (global_id() < count) y[global_id()] = fmaf(a, x[global_id()], y[global_id()]);
}

__global__ void increment(uint32_t *data, uint32_t count) {
    if (global_id() < count) data[global_id()] += 1;
}

__global__ void follow_chain(Link *link) {
    for (; link != nullptr; link = link->next) link->visits += 1;
}

void launch_empty(hipStream_t stream, dim3 groups, dim3 group, size_t lds_bytes) {
    empty<<<groups, group, lds_bytes, stream>>>();
    OK(hipGetLastError());
}

void launch_empty_cooperatively(hipStream_t stream) {
    OK(hipLaunchCooperativeKernel(reinterpret_cast<const void *>(empty), 1, 64, nullptr, 0, stream));
}

void launch_scale(hipStream_t stream, dim3 groups, dim3 group, float *data) {
    shapes::scale<<<groups, group, 0, stream>>>(data, 2.0F);
}

void launch_spin_for(hipStream_t stream, uint64_t ns, unsigned groups, hipEvent_t start, hipEvent_t stop) {
    if (start == nullptr) spin_for<<<groups, 64, 0, stream>>>(ns);
    else hipExtLaunchKernelGGL(spin_for, groups, 64, 0, stream, start, stop, 0, ns);
}

void launch_wait_for_flag(hipStream_t stream, const uint32_t *flag) { wait_for_flag<<<1, 64, 0, stream>>>(flag); }

void launch_rendezvous(hipStream_t stream, uint32_t *arrived, uint32_t parties) {
    rendezvous<<<1, 64, 0, stream>>>(arrived, parties);
}

void launch_unordered_rendezvous(hipStream_t stream, uint32_t *arrived, uint32_t parties) {
    hipExtLaunchKernelGGL(rendezvous, 1, 64, 0, stream, nullptr, nullptr, hipExtAnyOrderLaunch, arrived, parties);
}

void launch_collective(hipStream_t stream, uint32_t *arrived, uint32_t parties) {
    ncclDevKernel_Generic<<<1, 64, 0, stream>>>(arrived, parties);
}

void launch_saxpy(hipStream_t stream, float *y, const float *x, float a, uint32_t count) {
    saxpy<<<groups_for(count), kGroup, 0, stream>>>(y, x, a, count);
}

void launch_increment(hipStream_t stream, uint32_t *data, uint32_t count) {
    increment<<<groups_for(count), kGroup, 0, stream>>>(data, count);
}

void launch_bump_module_total(hipStream_t stream, uint32_t amount) { bump_module_total<<<1, 1, 0, stream>>>(amount); }

uint32_t read_module_total() {
    uint32_t total = 0;
    OK(hipMemcpyFromSymbol(&total, HIP_SYMBOL(module_total), sizeof total));
    return total;
}

void launch_follow_chain(hipStream_t stream, Link *first) { follow_chain<<<1, 1, 0, stream>>>(first); }

void launch_matrix_multiply(hipStream_t stream, unsigned groups) { matrix_multiply<<<groups, kGroup, 0, stream>>>(); }
