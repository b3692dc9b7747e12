// hsa_cases CODE_OBJECTS CASE [VALUE]: uses of HSA that are legal, and hard on a profiler. See `cases` below.
// Launch n of the process has 1 + n % 1000 workgroups.
#include <sys/wait.h>

#include <map>

#include "common/plain_hsa.h"

namespace {
Arguments arguments;
uint32_t launches;

struct Session {
    hsa_agent_t gpu;
    hsa_executable_t executable;
    uint64_t spin_for;
    hsa_signal_t done;

    Session() {
        OK(hsa_init());
        gpu = agents(HSA_DEVICE_TYPE_GPU).at(0);
        executable = load(gpu, arguments.text(1));
        spin_for = kernel(executable, gpu, "spin_for");
        done = new_signal();
    }

    uint64_t *lasting(uint64_t ns) const { return &(*allocate<uint64_t>(cpu(), gpu) = ns); }

    hsa_kernel_dispatch_packet_t spin(uint64_t *ns, bool signalled = false) const {
        return dispatch(spin_for, 1 + launches++ % 1000, ns, signalled ? done : hsa_signal_t{});
    }

    void run(hsa_queue_t *queue, long count, uint64_t *ns, long per_doorbell = 1) const {
        for (long n = 1; n <= count; n++) push(queue, spin(ns, n == count), n == count || n % per_doorbell == 0);
        await(done);
    }
};

void tiny_queue(const Session &session) { session.run(new_queue(session.gpu, 64), 1500, session.lasting(20000)); }

// VALUE packets under each doorbell, several times round the ring.
void batches(const Session &session) {
    hsa_queue_t *queue = new_queue(session.gpu, 1024);
    const long batch = arguments.number(3, 1);
    for (long sent = 0; sent < 2100; sent += batch) session.run(queue, batch, session.lasting(5000), batch);
}

// Fills a queue behind a barrier that this same thread lifts afterwards.
void full_behind_barrier(const Session &session) {
    hsa_queue_t *queue = new_queue(session.gpu, 64);
    const hsa_signal_t gate = new_signal();
    uint64_t *ns = session.lasting(5000);
    push(queue, barrier(gate));
    for (int n = 1; n <= 62; n++) push(queue, session.spin(ns, n == 62));
    hsa_signal_store_screlease(gate, 0);
    await(session.done);
}

// Waits without sleeping: with time-outs, while the last kernel is held back, and then with none.
void spinning(const Session &session) {
    hsa_queue_t *queue = new_queue(session.gpu);
    const hsa_signal_t gate = new_signal();
    uint64_t *ns = session.lasting(20000);
    const auto spin_until_done = [&](uint64_t timeout) {
        return hsa_signal_wait_scacquire(session.done, HSA_SIGNAL_CONDITION_LT, 1, timeout, HSA_WAIT_STATE_ACTIVE);
    };
    const auto system_value = [](hsa_system_info_t attribute) {
        uint64_t value = 0;
        OK(hsa_system_get_info(attribute, &value));
        return value;
    };
    for (int n = 0; n < 100; n++) push(queue, session.spin(ns));
    push(queue, barrier(gate));
    for (int n = 1; n <= 100; n++) push(queue, session.spin(ns, n == 100));
    for (const uint64_t us : {0, 10, 100, 1000, 20000}) {
        const uint64_t timeout = system_value(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY) * us / 1000000;
        const uint64_t start = system_value(HSA_SYSTEM_INFO_TIMESTAMP);
        EXPECT(spin_until_done(timeout) == 1);
        // The runtime times a wait by another clock.
        EXPECT(system_value(HSA_SYSTEM_INFO_TIMESTAMP) - start >= timeout * 99 / 100);
    }
    hsa_signal_store_screlease(gate, 0);
    EXPECT(spin_until_done(UINT64_MAX) == 0);
}

// The kernel that is submitted first waits for one that is submitted later, on another queue.
void reversed_dependency(const Session &session) {
    hsa_queue_t *first = new_queue(session.gpu), *second = new_queue(session.gpu);
    const hsa_signal_t earlier = new_signal();
    push(first, barrier(earlier));
    push(first, session.spin(session.lasting(20000), true));
    auto packet = session.spin(session.lasting(20000));
    packet.completion_signal = earlier;
    push(second, packet);
    await(session.done);
}

// Four kernels without the barrier bit. The first is the longest, and all share one signal.
void overlapping(const Session &session) {
    hsa_queue_t *queue = new_queue(session.gpu);
    hsa_signal_store_relaxed(session.done, 4);
    for (uint64_t left = 4; left > 0; left--) {
        auto packet = session.spin(session.lasting(left * 1'000'000), true);
        packet.header &= ~kInOrder;
        push(queue, packet, left == 1);
    }
    await(session.done);
    usleep(50000);
    EXPECT(hsa_signal_load_scacquire(session.done) == 1);
}

// Launches from the runtime's own signal-handler thread.
void from_handler(const Session &session) {
    static hsa_queue_t *queue = new_queue(session.gpu, 64);
    static uint64_t *ns = session.lasting(20000);
    const auto handler = [](hsa_signal_value_t, void *data) {
        for (int n = 1; n <= 40; n++) push(queue, static_cast<const Session *>(data)->spin(ns, n == 40));
        return false;
    };
    const hsa_signal_t trigger = new_signal();
    OK(hsa_amd_signal_async_handler(trigger, HSA_SIGNAL_CONDITION_EQ, 0, handler, const_cast<Session *>(&session)));
    hsa_signal_store_screlease(trigger, 0);
    await(session.done);
}

// A command stream of the program's own between two kernels.
void vendor_packet(const Session &session) {
    constexpr uint32_t kNop = 0xffff1000, kIndirectBuffer = 0xc0023f00, kFormatPm4 = 1;
    auto *commands = static_cast<uint32_t *>(allocate_private(cpu(), 4096, HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG));
    OK(hsa_amd_agents_allow_access(1, &session.gpu, nullptr, commands));
    *commands = kNop;
    const auto address = reinterpret_cast<uint64_t>(commands);
    struct {
        uint32_t words[14];
        hsa_signal_t done;
    } const packet{{kFormatPm4 << 16 | kInOrder, kIndirectBuffer, uint32_t(address), uint32_t(address >> 32), 1, 10},
                   session.done};
    hsa_queue_t *queue = new_queue(session.gpu);
    push(queue, session.spin(session.lasting(20000)));
    push(queue, packet);
    await(session.done);
    session.run(queue, 1, session.lasting(20000));
}

// Each queue is destroyed the moment its kernel is signalled.
void short_lived_queues(const Session &session) {
    for (int n = 0; n < 30; n++) {
        hsa_queue_t *queue = new_queue(session.gpu, 64);
        session.run(queue, 1, session.lasting(20000));
        OK(hsa_queue_destroy(queue));
    }
}

// Loads, runs and unloads two code objects in turn. VALUE is the folder of the second.
void reload(const Session &session) {
    hsa_queue_t *queue = new_queue(session.gpu);
    OK(hsa_executable_destroy(session.executable));
    for (int n = 0; n < 6; n++) {
        const hsa_executable_t executable = load(session.gpu, arguments.text(n % 2 == 0 ? 1 : 3));
        const uint64_t object = kernel(executable, session.gpu, n % 2 == 0 ? "empty" : "blank");
        SAY("address %lx", object);
        push(queue, dispatch(object, 1 + launches++, nullptr, session.done));
        await(session.done);
        OK(hsa_executable_destroy(executable));
    }
}

// 16 MiB to the first GPU, 8 from there to the second, and 4 back to the host.
void copies(const Session &session) {
    constexpr size_t kMib = 1 << 20;
    const std::vector<hsa_agent_t> gpus = agents(HSA_DEVICE_TYPE_GPU);
    const hsa_agent_t owners[] = {cpu(), gpus.at(0), gpus.at(1)};
    void *buffers[3];
    for (int n = 0; n < 3; n++) {
        OK(hsa_amd_agents_allow_access(2, gpus.data(), nullptr, buffers[n] = allocate_private(owners[n], 16 * kMib)));
    }
    for (int from = 0; from < 3; from++) {
        const int to = (from + 1) % 3;
        OK(hsa_amd_memory_async_copy(buffers[to], owners[to], buffers[from], owners[from], 16 * kMib >> from, 0,
                                     nullptr, session.done));
        await(session.done);
    }
}

// The same journey by hsa_memory_copy, from and to the program's own memory. Then a copy within the host.
void synchronous_copies(const Session &) {
    constexpr size_t kMib = 1 << 20;
    const std::vector<hsa_agent_t> gpus = agents(HSA_DEVICE_TYPE_GPU);
    std::vector<char> host(16 * kMib);
    char *first = static_cast<char *>(allocate_private(gpus.at(0), 16 * kMib));
    char *second = static_cast<char *>(allocate_private(gpus.at(1), 16 * kMib));
    OK(hsa_memory_copy(first, host.data(), 16 * kMib));
    OK(hsa_memory_copy(second, first + kMib, 8 * kMib));
    OK(hsa_memory_copy(host.data(), second + kMib, 4 * kMib));
    OK(hsa_memory_copy(host.data(), allocate_private(cpu(), kMib), kMib));
}

// Rectangles of 4, 2 and 1 MiB: to the first GPU, from there to the second, and back to the host.
void rectangular_copies(const Session &session) {
    constexpr size_t kPitch = 8192, kRows = 1024;
    const std::vector<hsa_agent_t> gpus = agents(HSA_DEVICE_TYPE_GPU);
    const hsa_agent_t owners[] = {cpu(), gpus.at(0), gpus.at(1)};
    const hsa_amd_copy_direction_t directions[] = {hsaHostToDevice, hsaDeviceToDevice, hsaDeviceToHost};
    hsa_pitched_ptr_t buffers[3];
    for (int n = 0; n < 3; n++) {
        buffers[n] = {allocate_private(owners[n], kPitch * kRows), kPitch, kPitch * kRows};
        OK(hsa_amd_agents_allow_access(2, gpus.data(), nullptr, buffers[n].base));
    }
    for (uint32_t from = 0; from < 3; from++) {
        const hsa_dim3_t corner{0, 0, 0}, extent{4096U >> from, kRows, 1};
        OK(hsa_amd_memory_async_copy_rect(&buffers[(from + 1) % 3], &corner, &buffers[from], &corner, &extent,
                                          gpus[from / 2], directions[from], 0, nullptr, session.done));
        await(session.done);
    }
}

// A barrier that waits for a signal of -1, which firmware may or may not let pass.
void negative_dependency(const Session &session) {
    push(new_queue(session.gpu), barrier(new_signal(-1), session.done));
    await(session.done);
}

// An inner pair of hsa_init and hsa_shut_down, then two whole restarts.
void restart(const Session &session) {
    hsa_queue_t *queue = new_queue(session.gpu);
    session.run(queue, 3, session.lasting(20000));
    OK(hsa_init());
    OK(hsa_shut_down());
    session.run(queue, 3, session.lasting(20000));
    for (int again = 0; again < 2; again++) {
        OK(hsa_queue_destroy(queue));
        OK(hsa_shut_down());
        const Session next;
        next.run(queue = new_queue(next.gpu), 3, next.lasting(20000));
    }
}

// Returns from main with ten kernels of 10 ms still queued, and never shuts HSA down.
void abandon(const Session &session) {
    hsa_queue_t *queue = new_queue(session.gpu);
    uint64_t *ns = session.lasting(10'000'000);
    for (int n = 0; n < 10; n++) push(queue, session.spin(ns));
    SAY("done");
    std::exit(0);
}

// A child exits, running the handlers that it inherited, while five kernels are in flight.
void fork_and_exit(const Session &session) {
    hsa_queue_t *queue = new_queue(session.gpu);
    uint64_t *ns = session.lasting(10'000'000);
    for (int n = 0; n < 5; n++) push(queue, session.spin(ns));
    const pid_t child = fork();
    if (child == 0) std::exit(0);
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    session.run(queue, 5, ns);
}

// Launches from an exit handler that runs after the profiler's.
void launch_at_exit() {
    static const Session *session = nullptr;
    static hsa_queue_t *queue = nullptr;
    std::atexit([] {
        session->run(queue, 2, session->lasting(20000));
        OK(hsa_shut_down());
        SAY("done");
    });
    session = new Session;
    session->run(queue = new_queue(session->gpu), 2, session->lasting(20000));
    std::exit(0);
}

const std::map<std::string, void (*)(const Session &)> cases = {
    {"tiny_queue", tiny_queue},
    {"batches", batches},
    {"full_behind_barrier", full_behind_barrier},
    {"spinning", spinning},
    {"reversed_dependency", reversed_dependency},
    {"overlapping", overlapping},
    {"from_handler", from_handler},
    {"vendor_packet", vendor_packet},
    {"short_lived_queues", short_lived_queues},
    {"reload", reload},
    {"copies", copies},
    {"synchronous_copies", synchronous_copies},
    {"rectangular_copies", rectangular_copies},
    {"negative_dependency", negative_dependency},
    {"restart", restart},
    {"abandon", abandon},
    {"fork_and_exit", fork_and_exit},
};
}  // namespace

int main(int argc, char **argv) {
    arguments = {argc, argv};
    if (arguments.is(2, "launch_at_exit")) launch_at_exit();
    cases.at(arguments.text(2))(Session());
    OK(hsa_shut_down());
    SAY("done");
}
