// submit_cost CODE_OBJECTS BURSTS: prints the submitting thread's CPU time per dispatch, once for each burst.
// A burst fits the queue and is waited for outside the measurement, so no time goes to a full ring.
#include <ctime>

#include "common/plain_hsa.h"

namespace {
constexpr int kBurst = 1000;

double thread_cpu_ns() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}
}  // namespace

int main(int argc, char **argv) {
    const Arguments arguments{argc, argv};
    OK(hsa_init());
    const hsa_agent_t gpu = agents(HSA_DEVICE_TYPE_GPU).at(0);
    const uint64_t empty = kernel(load(gpu, arguments.text(1)), gpu, "empty");
    const auto plain = dispatch(empty, 1, nullptr), last = dispatch(empty, 1, nullptr, new_signal());
    hsa_queue_t *queue = new_queue(gpu, 16384);
    for (long burst = 0; burst < arguments.number(2, 1); burst++) {
        const double before = thread_cpu_ns();
        for (int n = 1; n <= kBurst; n++) push(queue, n == kBurst ? last : plain);
        const double spent = thread_cpu_ns() - before;
        await(last.completion_signal);
        SAY("ns %f", spent / kBurst);
    }
    OK(hsa_shut_down());
}
