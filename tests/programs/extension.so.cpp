// What a Python extension is: a library that is opened late and privately, and brings HIP with it.
#include "common/kernels.h"

extern "C" void run_kernels(unsigned count) {
    for (unsigned n = 0; n < count; n++) launch_spin_for(nullptr, 20000, 1 + n);
    OK(hipDeviceSynchronize());
}
