// Launches the kernels of kernels.hip, so that programs build quickly with the host compiler alone.
// The simulator has a stand-in for each, in tests/simgpu/src/kernels/examples.rs.
#pragma once
#include <hip/hip_runtime_api.h>

#include "check.h"

struct Link {
    Link *next;
    uint32_t visits;
};

// Does nothing.
void launch_empty(hipStream_t stream, dim3 groups = 1, dim3 group = 64, size_t lds_bytes = 0);
// The same, as a cooperative launch.
void launch_empty_cooperatively(hipStream_t stream);
// A template in a namespace, for demangling: shapes::scale<float>(float*, float).
void launch_scale(hipStream_t stream, dim3 groups, dim3 group, float *data);
// Lasts `ns`. If events are given, they are attached to the launch itself.
void launch_spin_for(hipStream_t stream, uint64_t ns, unsigned groups = 1, hipEvent_t start = nullptr,
                     hipEvent_t stop = nullptr);
// Ends once `*flag` is not zero.
void launch_wait_for_flag(hipStream_t stream, const uint32_t *flag);
// Adds one to `*arrived`, and ends once that has reached `parties`.
void launch_rendezvous(hipStream_t stream, uint32_t *arrived, uint32_t parties);
// The same, without the barrier bit: it may start while the stream's last kernel runs.
void launch_unordered_rendezvous(hipStream_t stream, uint32_t *arrived, uint32_t parties);
// The same, under the name of an RCCL kernel.
void launch_collective(hipStream_t stream, uint32_t *arrived, uint32_t parties);
// y = a * x + y
void launch_saxpy(hipStream_t stream, float *y, const float *x, float a, uint32_t count);
// Adds one to each element.
void launch_increment(hipStream_t stream, uint32_t *data, uint32_t count);
// Adds to a variable of the code object, which read_module_total returns.
void launch_bump_module_total(hipStream_t stream, uint32_t amount);
uint32_t read_module_total();
// Adds one to the visits of every link.
void launch_follow_chain(hipStream_t stream, Link *first);
// Does nothing, but is modelled as work for the matrix cores.
void launch_matrix_multiply(hipStream_t stream, unsigned groups);

inline hipStream_t new_stream() {
    hipStream_t stream = nullptr;
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

// A zeroed word that the host and every GPU can reach.
inline uint32_t *new_shared_word() {
    void *word = nullptr;
    OK(hipHostMalloc(&word, sizeof(uint32_t), hipHostMallocPortable | hipHostMallocCoherent));
    return static_cast<uint32_t *>(std::memset(word, 0, sizeof(uint32_t)));
}

inline int gpu_count() {
    int count = 0;
    OK(hipGetDeviceCount(&count));
    return count;
}
