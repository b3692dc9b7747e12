// calls CASE [VALUE]: uses of HIP whose calls are to be recorded. A kernel's number of workgroups says which launch it
// is.
#include <dlfcn.h>
#include <sys/wait.h>

#include <atomic>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "common/kernels.h"

namespace {
Arguments arguments;
constexpr size_t kBytes = 4 << 20;

// The first call is one that does work, and it starts the runtime.
void tour() {
    char *device = nullptr, *pinned = nullptr;
    void *other = nullptr;
    std::vector<char> pageable(kBytes);
    OK(hipMalloc(&device, kBytes));
    OK(hipHostMalloc(&pinned, kBytes));
    EXPECT(hipMalloc(&other, size_t{1} << 45) == hipErrorOutOfMemory && hipGetLastError() == hipErrorOutOfMemory);
    hipStream_t first = new_stream(), second = new_stream();
    launch_empty(nullptr, 1);
    launch_empty(first, 2);
    launch_empty(hipStreamPerThread, 3);
    hipEvent_t start = nullptr, event = nullptr;
    OK(hipEventCreate(&start));
    OK(hipEventCreate(&event));
    launch_spin_for(second, 1000, 4, start, event);
    OK(hipEventRecord(event, first));
    OK(hipStreamWaitEvent(second, event, 0));
    OK(hipMemsetD32Async(device, 0, 1024, first));
    OK(hipMemcpyAsync(pinned + 64, device, kBytes / 2, hipMemcpyDeviceToHost, first));
    OK(hipMemcpyAsync(device, pageable.data(), kBytes, hipMemcpyDefault, first));
    OK(hipMemcpy2DAsync(device, 512, pinned, 512, 256, 8, hipMemcpyDefault, first));
    OK(hipStreamSynchronize(first));
    OK(hipHostRegister(pageable.data(), kBytes, 0));
    OK(hipMemcpy(pageable.data(), device, kBytes, hipMemcpyDeviceToHost));
    OK(hipHostUnregister(pageable.data()));
    // The new stream is likely to get the old one's address.
    OK(hipStreamDestroy(second));
    launch_empty(new_stream(), 5);
    OK(hipDeviceSynchronize());
    OK(hipFree(device));
    OK(hipHostFree(pinned));
    EXPECT(hipGetLastError() == hipSuccess);
}

template <class Work>
hipGraph_t capture(hipStream_t stream, Work work) {
    hipGraph_t graph = nullptr;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    work();
    OK(hipStreamEndCapture(stream, &graph));
    return graph;
}

hipGraphExec_t instantiate(hipGraph_t graph) {
    hipGraphExec_t executable = nullptr;
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    return executable;
}

// Captures three graphs, and launches each twice. With VALUE, it waits for the test in between.
void graphs() {
    hipStream_t stream = new_stream(), side = new_stream();
    hipEvent_t event = nullptr;
    void *data = nullptr;
    OK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
    OK(hipMalloc(&data, 4096));
    const auto follow = [&](hipStream_t later, hipStream_t earlier) {
        OK(hipEventRecord(event, earlier));
        OK(hipStreamWaitEvent(later, event, 0));
    };
    hipGraph_t linear = capture(stream, [&] {
        launch_empty(stream, 10);
        OK(hipMemsetAsync(data, 0, 4096, stream));
        launch_empty(stream, 10);
        launch_empty(stream, 11);
    });
    // Nothing tells the two kernels of 22 workgroups apart.
    hipGraph_t branched = capture(stream, [&] {
        launch_empty(stream, 20);
        follow(side, stream);
        launch_empty(side, 21);
        launch_empty(stream, 22);
        launch_empty(side, 22);
        follow(stream, side);
        launch_empty(stream, 20);
    });
    std::vector<hipGraphExec_t> executables = {instantiate(linear), instantiate(branched)};
    OK(hipGraphDestroy(linear));
    hipGraph_t edited = capture(stream, [&] {
        launch_empty(stream, 30);
        launch_empty(stream, 30);
    });
    hipGraphNode_t root = nullptr;
    size_t roots = 1;
    OK(hipGraphGetRootNodes(edited, &root, &roots));
    OK(hipGraphDestroyNode(root));
    executables.push_back(instantiate(edited));
    if (arguments.count > 2) {
        SAY("captured");
        wait_for_test();
    }
    for (hipGraphExec_t executable : executables) {
        for (int again = 0; again < 2; again++) OK(hipGraphLaunch(executable, stream));
    }
    OK(hipStreamSynchronize(stream));
}

// Two kernels of one shape lie on parallel branches, and have been launched by themselves before. The graph is updated
// from a second capture, with more workgroups.
void updated_graph() {
    hipStream_t stream = new_stream(), side = new_stream();
    hipEvent_t event = nullptr;
    OK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
    const auto step = [&](unsigned groups) {
        OK(hipEventRecord(event, stream));
        OK(hipStreamWaitEvent(side, event, 0));
        launch_spin_for(side, 1000, groups);
        launch_empty(stream, groups);
        OK(hipEventRecord(event, side));
        OK(hipStreamWaitEvent(stream, event, 0));
    };
    SAY("ready");
    wait_for_test();
    step(1);
    OK(hipStreamSynchronize(stream));
    hipGraphExec_t executable = instantiate(capture(stream, [&] { step(2); }));
    OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));
    hipGraphNode_t refused = nullptr;
    hipGraphExecUpdateResult result{};
    OK(hipGraphExecUpdate(executable, capture(stream, [&] { step(3); }), &refused, &result));
    OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));
}

// VALUE threads, all alive at once, each make `launches`. Launch n of thread t has (1 + n % 50, t) workgroups.
void threads() {
    OK(hipInit(0));
    const unsigned count = arguments.number(2, 4), launches = arguments.number(3, 1);
    std::atomic<unsigned> started = 0;
    std::vector<std::thread> all;
    for (unsigned number = 1; number <= count; number++) {
        all.emplace_back([&, number] {
            hipStream_t stream = new_stream();
            SAY("thread %u %d", number, gettid());
            for (started++; started < count;) usleep(1000);
            for (unsigned n = 0; n < launches; n++) launch_empty(stream, dim3(1 + n % 50, number));
            OK(hipStreamSynchronize(stream));
        });
    }
    for (std::thread &thread : all) thread.join();
}

// Calls follow each other closely, on two GPUs. Each stream's kernels have a number of workgroups of their own.
void burst() {
    hipStream_t created = nullptr;
    for (unsigned n = 0; n < 3000; n++) {
        const unsigned device = n / 10 % 2;
        OK(hipSetDevice(0));
        if (n % 500 == 0) {
            if (created != nullptr) OK(hipStreamDestroy(created));
            created = new_stream();
        }
        launch_empty(created, 5 + n / 500);
        OK(hipSetDevice(device));
        EXPECT(hipSetDevice(7) == hipErrorInvalidDevice && hipGetLastError() == hipErrorInvalidDevice);
        launch_empty(nullptr, 1 + device);
        launch_empty(hipStreamPerThread, 3 + device);
    }
    for (const int device : {0, 1}) {
        OK(hipSetDevice(device));
        OK(hipDeviceSynchronize());
    }
}

using Callback = int (*)(int domain, unsigned, void *);

// Listens to HIP's calls as roctracer does.
void listen_to_hip(Callback callback) {
    reinterpret_cast<void (*)(Callback)>(dlsym(RTLD_DEFAULT, "hipRegisterTracerCallback"))(callback);
}

bool is_to_throw;

// An exception leaves every thousandth of many calls.
void exceptions() {
    listen_to_hip([](int, unsigned, void *) { return std::exchange(is_to_throw, false) ? throw 1 : -1; });
    int caught = 0;
    for (int n = 1; n <= 50000; n++) {
        try {
            is_to_throw = n % 1000 == 0;
            OK(hipSetDevice(0));
        } catch (int) {
            caught++;
        }
    }
    EXPECT(caught == 50);
    launch_empty(nullptr);
    OK(hipDeviceSynchronize());
}

// Waits for a kernel that never ends.
void hang() {
    hipStream_t stream = new_stream();
    launch_wait_for_flag(stream, new_shared_word());
    SAY("waiting %d", getpid());
    OK(hipStreamSynchronize(stream));
}

void polls() {
    hipStream_t stream = new_stream();
    uint32_t *flag = new_shared_word();
    launch_wait_for_flag(stream, flag);
    for (int n = 0; n < 20000; n++) EXPECT(hipStreamQuery(stream) == hipErrorNotReady);
    *flag = 1;
    OK(hipStreamSynchronize(stream));
    OK(hipStreamQuery(stream));
}

// One child is forked before HIP has started and launches 1. Another comes after, and only exits. The parent
// launches 2.
void forks() {
    for (const bool has_started : {false, true}) {
        const pid_t child = fork();
        if (child == 0 && has_started) _exit(0);
        int status = 0;
        if (child != 0) EXPECT(waitpid(child, &status, 0) == child && status == 0);
        launch_empty(nullptr, child == 0 ? 1 : 2);
        OK(hipDeviceSynchronize());
        if (child == 0) _exit(0);
    }
}

using Launch = hipError_t (*)(const void *, dim3, dim3, void **, size_t, hipStream_t);
Launch wrapped;
int wrapper_calls, callback_calls;

// Listens as roctracer does, and wraps the dispatch table as rocprofiler-sdk does.
void other_tracers() {
    launch_empty(nullptr, 1);
    listen_to_hip([](int domain, unsigned, void *) {
        callback_calls += static_cast<int>(domain == 3);
        return -1;
    });
    // The first call in a stub is of the function that returns the table.
    auto *code = static_cast<char *>(std::memchr(dlsym(RTLD_DEFAULT, "hipGetErrorName"), 0xe8, 32));
    int32_t distance = 0;
    std::memcpy(&distance, code + 1, sizeof distance);
    Launch &slot = reinterpret_cast<Launch *(*)()>(code + 5 + distance)()[1 + 214];
    wrapped = slot;
    slot = [](const void *kernel, dim3 groups, dim3 group, void **values, size_t lds_bytes, hipStream_t stream) {
        wrapper_calls++;
        return wrapped(kernel, groups, group, values, lds_bytes, stream);
    };
    launch_empty(nullptr, 2);
    launch_empty(nullptr, 3);
    OK(hipDeviceSynchronize());
    EXPECT(wrapper_calls == 2 && callback_calls >= 3);
}
}  // namespace

int main(int argc, char **argv) {
    arguments = {argc, argv};
    const std::map<std::string, void (*)()> cases = {{"tour", tour},
                                                     {"graphs", graphs},
                                                     {"updated_graph", updated_graph},
                                                     {"threads", threads},
                                                     {"hang", hang},
                                                     {"polls", polls},
                                                     {"forks", forks},
                                                     {"other_tracers", other_tracers},
                                                     {"burst", burst},
                                                     {"exceptions", exceptions}};
    cases.at(arguments.text(1))();
    SAY("done");
}
