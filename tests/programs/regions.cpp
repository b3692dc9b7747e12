// regions STEP...: takes the steps launch, resume, pause, push:NAME, pop, mark:NAME, say:WORD and wait, which waits for
// a line on standard input. Launch n has n workgroups.
#include <roctracer/roctx.h>

#include <string>

#include "common/kernels.h"

// Only rocprofiler-sdk's roctx has these, and rcap's library.
extern "C" __attribute__((weak)) int roctxProfilerPause(uint64_t thread);
extern "C" __attribute__((weak)) int roctxProfilerResume(uint64_t thread);

int main(int, char **argv) {
    unsigned launches = 0;
    for (char **next = argv + 1; *next != nullptr; next++) {
        const std::string step = *next, word = step.substr(0, step.find(':')), text = step.substr(step.find(':') + 1);
        if (word == "launch") {
            launch_spin_for(nullptr, 20000, ++launches);
            OK(hipDeviceSynchronize());
        } else if (word == "resume") {
            roctxProfilerResume(0);
        } else if (word == "pause") {
            roctxProfilerPause(0);
        } else if (word == "push") {
            roctxRangePushA(text.c_str());
        } else if (word == "pop") {
            roctxRangePop();
        } else if (word == "mark") {
            roctxMarkA(text.c_str());
        } else if (word == "say") {
            SAY("%s %d", text.c_str(), getpid());
        } else {
            EXPECT(word == "wait");
            wait_for_test();
        }
    }
}
