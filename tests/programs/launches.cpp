// launches [COUNT [NS [STREAMS]]]: on every GPU, COUNT kernels of NS each, taking turns among the streams.
// Launch n has 1 + n % 1000 workgroups, by which a test can tell it from its neighbours.
#include <vector>

#include "common/kernels.h"

int main(int argc, char **argv) {
    const Arguments arguments{argc, argv};
    const long count = arguments.number(1, 5);
    for (int gpu = 0; gpu < gpu_count(); gpu++) {
        OK(hipSetDevice(gpu));
        std::vector<hipStream_t> streams(arguments.number(3, 1));
        for (hipStream_t &stream : streams) stream = new_stream();
        for (long n = 0; n < count; n++) {
            launch_spin_for(streams[n % streams.size()], arguments.number(2, 20000), 1 + n % 1000);
        }
    }
    for (int gpu = 0; gpu < gpu_count(); gpu++) {
        OK(hipSetDevice(gpu));
        OK(hipDeviceSynchronize());
    }
    SAY("done");
}
