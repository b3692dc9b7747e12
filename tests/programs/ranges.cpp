// Nested roctx ranges, a mark, a second thread, a range that crosses threads, and a pause.
// Each launch has its own number of workgroups, from 1 to 9.
#include <roctracer/roctx.h>

#include <thread>

#include "common/kernels.h"

// From the SDK's roctx, which programs use if it is there.
extern "C" __attribute__((weak)) int roctxProfilerPause(uint64_t thread);
extern "C" __attribute__((weak)) int roctxProfilerResume(uint64_t thread);

int main() {
    hipStream_t stream = new_stream();
    const auto launch = [stream](unsigned groups) { launch_spin_for(stream, 100'000, groups); };
    SAY("main %d", gettid());
    launch(1);
    for (int step = 0; step < 2; step++) {
        const int outer = roctxRangePushA("step");
        launch(2);
        const int inner = roctxRangePushA("solve, \"π\"");
        launch(3);
        roctxMarkA("halfway");
        const int popped_inner = roctxRangePop();
        launch(4);
        std::thread([&] {
            SAY("worker %d", gettid());
            launch(5);
            roctxRangePushA("worker");
            launch(6);
            roctxRangePop();
        }).join();
        SAY("depths %d %d %d %d", outer, inner, popped_inner, roctxRangePop());
    }
    SAY("unmatched %d", roctxRangePop() < 0);

    const roctx_range_id_t request = roctxRangeStartA("request");
    std::thread([request] { roctxRangeStop(request); }).join();

    launch(7);
    if (roctxProfilerPause != nullptr) OK(roctxProfilerPause(0));
    launch(8);
    if (roctxProfilerResume != nullptr) OK(roctxProfilerResume(0));
    launch(9);
    OK(hipDeviceSynchronize());
    roctxRangePushA("never closed");
    SAY("done");
}
