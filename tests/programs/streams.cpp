// On every GPU: copies, several streams, events and a graph. Checks its results and prints what its events measured.
#include <vector>

#include "common/kernels.h"

namespace {
constexpr uint64_t kTimedNs = 2'000'000;

void copy_and_compute() {
    for (const uint32_t count : {4U, 1025U, 1U << 20}) {
        const size_t bytes = count * sizeof(float);
        std::vector<float> host(count);
        for (uint32_t i = 0; i < count; i++) host[i] = static_cast<float>(i % 100);
        float *x = nullptr, *y = nullptr;
        OK(hipMalloc(&x, bytes));
        OK(hipMalloc(&y, bytes));
        OK(hipMemcpy(x, host.data(), bytes, hipMemcpyHostToDevice));
        OK(hipMemcpy(y, x, bytes, hipMemcpyDeviceToDevice));
        OK(hipMemset(y, 0, sizeof(float) * 2));
        launch_saxpy(nullptr, y, x, 2.0F, count);
        OK(hipMemcpy(host.data(), y, bytes, hipMemcpyDeviceToHost));
        for (uint32_t i = 0; i < count; i++) EXPECT(host[i] == static_cast<float>(i % 100 * (i < 2 ? 2 : 3)));
        OK(hipFree(x));
        OK(hipFree(y));
    }
}

void print_elapsed(const char *label, hipEvent_t start, hipEvent_t stop) {
    float ms = 0;
    OK(hipEventSynchronize(stop));
    OK(hipEventElapsedTime(&ms, start, stop));
    SAY("%s %f", label, ms);
}

void time_with_events(hipStream_t first, hipStream_t second) {
    hipEvent_t start = nullptr, stop = nullptr;
    OK(hipEventCreate(&start));
    OK(hipEventCreate(&stop));
    // Held back until all is queued, so that the host's speed does not show between the events.
    uint32_t *go = new_shared_word();
    launch_wait_for_flag(first, go);
    OK(hipEventRecord(start, first));
    launch_spin_for(first, kTimedNs);
    OK(hipEventRecord(stop, first));
    OK(hipStreamWaitEvent(second, stop, 0));
    launch_empty(second, dim3(3, 5, 7), dim3(8, 4, 2), 2048);
    __atomic_store_n(go, 1, __ATOMIC_RELEASE);
    print_elapsed("recorded_ms", start, stop);
    OK(hipStreamSynchronize(second));
    __atomic_store_n(go, 0, __ATOMIC_RELEASE);
    launch_wait_for_flag(first, go);
    launch_spin_for(first, kTimedNs, 2, start, stop);
    __atomic_store_n(go, 1, __ATOMIC_RELEASE);
    print_elapsed("attached_ms", start, stop);
}

void run_graph(hipStream_t stream, float *data) {
    hipGraph_t graph = nullptr;
    hipGraphExec_t executable = nullptr;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (unsigned node = 1; node <= 5; node++) launch_scale(stream, 100 * node, 128, data);
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int again = 0; again < 2; again++) OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));
    OK(hipGraphExecDestroy(executable));
    OK(hipGraphDestroy(graph));
}
}  // namespace

int main() {
    for (int gpu = 0; gpu < gpu_count(); gpu++) {
        hipDeviceProp_t properties;
        OK(hipSetDevice(gpu));
        OK(hipGetDeviceProperties(&properties, gpu));
        SAY("gpu %s", properties.name);
        copy_and_compute();
        float *data = nullptr;
        OK(hipMalloc(&data, 4096));
        const hipStream_t streams[] = {new_stream(), new_stream(), new_stream()};
        time_with_events(streams[0], streams[1]);
        for (unsigned n = 0; n < 9; n++) launch_spin_for(streams[n % 3], 300'000, 10 + n);
        run_graph(streams[2], data);
        OK(hipDeviceSynchronize());
        for (hipStream_t stream : streams) OK(hipStreamDestroy(stream));
        OK(hipFree(data));
    }
    SAY("done");
}
