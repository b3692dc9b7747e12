// submit_cost CODE_OBJECTS BURSTS THREADS: prints each submitting thread's CPU time per dispatch, once for each burst.
// Each thread has its own queue. A burst fits it and is waited for outside the measurement, so no time goes to a full
// ring. The program waits for a line before the first burst and after the last.
#include <pthread.h>
#include <unistd.h>

#include <ctime>
#include <thread>

#include "common/plain_hsa.h"

namespace {
constexpr int kBurst = 1000;

double thread_cpu_ns() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

void pause_after(const char *word) {
    SAY("%s %d", word, getpid());
    std::getchar();
}
}  // namespace

int main(int argc, char **argv) {
    const Arguments arguments{argc, argv};
    OK(hsa_init());
    const hsa_agent_t gpu = agents(HSA_DEVICE_TYPE_GPU).at(0);
    const uint64_t empty = kernel(load(gpu, arguments.text(1)), gpu, "empty");
    std::vector<hsa_queue_t *> queues(arguments.number(3, 1));
    for (hsa_queue_t *&queue : queues) queue = new_queue(gpu, 16384);
    pthread_barrier_t together;
    pthread_barrier_init(&together, nullptr, queues.size());
    pause_after("ready");
    std::vector<std::thread> threads;
    threads.reserve(queues.size());
    for (hsa_queue_t *queue : queues) {
        threads.emplace_back([&, queue] {
            const auto plain = dispatch(empty, 1, nullptr), last = dispatch(empty, 1, nullptr, new_signal());
            for (long burst = 0; burst < arguments.number(2, 1); burst++) {
                pthread_barrier_wait(&together);
                const double before = thread_cpu_ns();
                for (int n = 1; n <= kBurst; n++) push(queue, n == kBurst ? last : plain);
                const double spent = thread_cpu_ns() - before;
                await(last.completion_signal);
                std::printf("ns %f\n", spent / kBurst);
            }
        });
    }
    for (std::thread &thread : threads) thread.join();
    pause_after("finished");
    OK(hsa_shut_down());
}
