// Two ordinary kernels whose names hold the letters of a communication library, and one of PyTorch's collectives.
#include <hip/hip_runtime.h>

#include "common/check.h"

__global__ void syncClusters() {}
__global__ void srcClamp() {}

namespace c10d::intra_node_comm {
__global__ void oneShotAllReduceKernel() {}
}  // namespace c10d::intra_node_comm

int main() {
    for (const auto kernel : {syncClusters, srcClamp, c10d::intra_node_comm::oneShotAllReduceKernel}) {
        hipLaunchKernelGGL(kernel, 1, 64, 0, nullptr);
    }
    OK(hipDeviceSynchronize());
}
