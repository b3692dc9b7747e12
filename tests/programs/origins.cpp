// origins CASE [VALUE]: programs in which it is hard to tell which thread, and which roctx range, a kernel came from.
#include <dlfcn.h>
#include <roctracer/roctx.h>

#include <map>
#include <thread>

#include "common/kernels.h"
#include "common/plain_hsa.h"

namespace {
Arguments arguments;

// A thread reserves the first slot, and is overtaken by another that has left its range and ended by the time the
// first rings the doorbell for both. VALUE is the folder of code objects.
void overtaken() {
    OK(hsa_init());
    const hsa_agent_t gpu = agents(HSA_DEVICE_TYPE_GPU).at(0);
    const uint64_t empty = kernel(load(gpu, arguments.text(2)), gpu, "empty");
    hsa_queue_t *queue = new_queue(gpu);
    const hsa_signal_t done = new_signal();
    roctxRangePushA("1");
    SAY("thread 1 %d", gettid());
    EXPECT(hsa_queue_cas_write_index_scacq_screl(queue, 0, 1) == 0);
    roctxRangePop();
    std::thread([&] {
        roctxRangePushA("2");
        SAY("thread 2 %d", gettid());
        push(queue, dispatch(empty, 2, nullptr, done));
        roctxRangePop();
    }).join();
    *static_cast<hsa_kernel_dispatch_packet_t *>(queue->base_address) = dispatch(empty, 1, nullptr);
    hsa_signal_store_screlease(queue->doorbell_signal, 1);
    await(done);
}

// Four threads launch VALUE kernels each. Thread n is in the range "n", and its kernels have n workgroups.
void crowded() {
    OK(hipInit(0));
    std::vector<std::thread> threads;
    for (unsigned number = 1; number <= 4; number++) {
        threads.emplace_back([number] {
            hipStream_t stream = new_stream();
            SAY("thread %u %d", number, gettid());
            for (long left = arguments.number(2, 1); left > 0; left--) {
                roctxRangePushA(std::to_string(number).c_str());
                launch_empty(stream, number);
                roctxRangePop();
            }
            OK(hipStreamSynchronize(stream));
        });
    }
    for (std::thread &thread : threads) thread.join();
}

// One thread ends with a range open. Threads come and go until one has the same id, and that launches two kernels:
// outside any range of its own, and in one.
void reused_id() {
    hipStream_t stream = new_stream();
    pid_t first = 0;
    std::thread([&] {
        first = gettid();
        roctxRangePushA("left open");
    }).join();
    for (bool has_met = false; !has_met;) {
        // In a process-id namespace of its own, this spares it a whole round of ids.
        if (FILE *last = std::fopen("/proc/sys/kernel/ns_last_pid", "we")) {
            std::fprintf(last, "%d", first - 1);
            std::fclose(last);
        }
        std::thread([&] {
            has_met = gettid() == first;
            if (!has_met) return;
            launch_empty(stream);
            roctxRangePushA("fresh");
            launch_empty(stream);
            roctxRangePop();
        }).join();
    }
    OK(hipStreamSynchronize(stream));
}

// Calls the library VALUE as Python's ctypes does, from before the runtime starts. Launch n has n workgroups.
void by_handle() {
    void *library = dlopen(arguments.text(2), RTLD_NOW);
    EXPECT(library != nullptr && dlsym(library, "roctxNoSuchFunction") == nullptr && dlerror() != nullptr);
    const auto push = reinterpret_cast<int (*)(const char *)>(dlsym(library, "roctxRangePushA"));
    const auto pop = reinterpret_cast<int (*)()>(dlsym(library, "roctxRangePop"));
    EXPECT(push("before") == 0);
    launch_empty(nullptr, 1);
    EXPECT(push("step") == 1);
    launch_empty(nullptr, 2);
    EXPECT(pop() == 1 && pop() == 0);
    launch_empty(nullptr, 3);
    OK(hipDeviceSynchronize());
    if (void *check = dlsym(library, "finds_itself")) SAY("finds itself %d", reinterpret_cast<bool (*)()>(check)());
}
}  // namespace

int main(int argc, char **argv) {
    arguments = {argc, argv};
    const std::map<std::string, void (*)()> cases = {
        {"overtaken", overtaken}, {"crowded", crowded}, {"reused_id", reused_id}, {"by_handle", by_handle}};
    cases.at(arguments.text(1))();
    SAY("done");
}
