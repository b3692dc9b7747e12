// marks [COUNT [NS [GROUPS [FLAT]]]]: COUNT kernels of NS each, each waited for inside a range "launch N", then the
// mark "done". With FLAT set to 1, each kernel is followed by a mark in place of the range.
#include <roctracer/roctx.h>

#include <string>

#include "common/kernels.h"

int main(int argc, char **argv) {
    const Arguments arguments{argc, argv};
    const bool flat = arguments.number(4, 0) == 1;
    // Opened before the runtime is up.
    const roctx_range_id_t whole = roctxRangeStartA("whole");
    hipStream_t stream = new_stream();
    for (long n = 0; n < arguments.number(1, 5); n++) {
        const std::string name = "launch " + std::to_string(n);
        if (!flat) roctxRangePushA(name.c_str());
        launch_spin_for(stream, arguments.number(2, 20000), arguments.number(3, 100));
        OK(hipStreamSynchronize(stream));
        if (flat) roctxMarkA(name.c_str());
        if (!flat) roctxRangePop();
    }
    roctxRangeStop(whole);
    roctxMarkA("done");
    SAY("done");
}
