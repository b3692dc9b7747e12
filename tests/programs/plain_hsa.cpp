// plain_hsa CODE_OBJECTS: on every GPU, loads a code object, dispatches, and verifies the result.
#include "common/plain_hsa.h"

namespace {
constexpr uint32_t kCount = 1U << 18;
constexpr size_t kBytes = kCount * sizeof(uint32_t);

struct Increment {
    uint32_t *data;
    uint32_t count;
};

void run_on(hsa_agent_t gpu, const char *code_objects) {
    const hsa_executable_t executable = load(gpu, code_objects);
    hsa_queue_t *queue = new_queue(gpu);
    OK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
    const hsa_signal_t copied = new_signal(), done = new_signal();

    auto *host = allocate<uint32_t>(cpu(), gpu, kCount);
    auto *arguments = allocate<Increment>(cpu(), gpu);
    *arguments = {allocate<uint32_t>(gpu, gpu, kCount), kCount};
    for (uint32_t i = 0; i < kCount; i++) host[i] = i * 7;
    // Three packets under one doorbell, held back by a copy that has not begun.
    push(queue, barrier(copied), false);
    push(queue, dispatch(kernel(executable, gpu, "increment"), kCount / 64, arguments), false);
    push(queue, dispatch(kernel(executable, gpu, "increment"), kCount / 64, arguments, done));
    OK(hsa_amd_memory_async_copy(arguments->data, gpu, host, cpu(), kBytes, 0, nullptr, copied));
    await(done);
    OK(hsa_memory_copy(host, arguments->data, kBytes));
    for (uint32_t i = 0; i < kCount; i++) EXPECT(host[i] == i * 7 + 2);

    auto *ns = allocate<uint64_t>(cpu(), gpu);
    *ns = 2'000'000;
    push(queue, dispatch(kernel(executable, gpu, "spin_for"), 3, ns, done));
    await(done);
    hsa_amd_profiling_dispatch_time_t time{};
    OK(hsa_amd_profiling_get_dispatch_time(gpu, done, &time));
    SAY("signal_ms %f", static_cast<double>(time.end - time.start) / 1e6);
    OK(hsa_queue_destroy(queue));
    OK(hsa_executable_destroy(executable));
}
}  // namespace

int main(int argc, char **argv) {
    OK(hsa_init());
    for (const hsa_agent_t gpu : agents(HSA_DEVICE_TYPE_GPU)) run_on(gpu, Arguments{argc, argv}.text(1));
    OK(hsa_shut_down());
    SAY("done");
}
