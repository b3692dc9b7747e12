// exit_in_handler CODE_OBJECTS: calls exit from a signal handler that has interrupted the profiler's own code. It stops
// the recorder, its parent, and sets marks until it has to wait for room, with a kernel finishing meanwhile.
#include <dlfcn.h>

#include <csignal>
#include <string>

#include "common/plain_hsa.h"

int main(int, char **arguments) {
    auto *const mark = reinterpret_cast<void (*)(const char *)>(dlsym(RTLD_DEFAULT, "roctxMarkA"));
    EXPECT(mark != nullptr);
    OK(hsa_init());
    const hsa_agent_t gpu = agents(HSA_DEVICE_TYPE_GPU).at(0);
    const uint64_t spin_for = kernel(load(gpu, arguments[1]), gpu, "spin_for");
    uint64_t *nanoseconds = allocate<uint64_t>(cpu(), gpu);
    *nanoseconds = 500'000'000;
    hsa_queue_t *queue = new_queue(gpu, 64);

    std::signal(SIGALRM, [](int) {
        kill(getppid(), SIGCONT);
        std::exit(7);  // NOLINT: this is what programs do
    });
    kill(getppid(), SIGSTOP);
    push(queue, dispatch(spin_for, 1, nanoseconds, hsa_signal_t{}), true);
    alarm(1);
    const std::string text(4000, 'x');
    for (;;) mark(text.c_str());
}
