// Two processes increment one buffer of device memory, each from its own GPU, and each sees the other's work.
#include <sys/wait.h>

#include <vector>

#include "common/keep_runtime.h"
#include "common/kernels.h"

namespace {
constexpr uint32_t kCount = 1U << 20;

void increment_to(uint32_t expected, void *memory) {
    std::vector<uint32_t> host(kCount);
    launch_increment(nullptr, static_cast<uint32_t *>(memory), kCount);
    OK(hipMemcpy(host.data(), memory, kCount * sizeof(uint32_t), hipMemcpyDeviceToHost));
    for (const uint32_t value : host) EXPECT(value == expected);
}
}  // namespace

int main() {
    int pipe_ends[2];
    hipIpcMemHandle_t handle{};
    void *memory = nullptr;
    OK(pipe(pipe_ends));
    if (fork() == 0) {
        OK(close(pipe_ends[1]));
        EXPECT(read(pipe_ends[0], &handle, sizeof handle) == sizeof handle);
        OK(hipSetDevice(1));
        OK(hipIpcOpenMemHandle(&memory, handle, hipIpcMemLazyEnablePeerAccess));
        increment_to(2, memory);
        OK(hipIpcCloseMemHandle(memory));
        return 0;
    }
    OK(hipMalloc(&memory, kCount * sizeof(uint32_t)));
    OK(hipMemset(memory, 0, kCount * sizeof(uint32_t)));
    increment_to(1, memory);
    keep_runtime();
    OK(hipIpcGetMemHandle(&handle, memory));
    EXPECT(write(pipe_ends[1], &handle, sizeof handle) == sizeof handle);
    int status = -1;
    EXPECT(wait(&status) > 0 && status == 0);
    uint32_t first = 0;
    OK(hipMemcpy(&first, memory, sizeof first, hipMemcpyDeviceToHost));
    EXPECT(first == 2);
    SAY("done");
}
