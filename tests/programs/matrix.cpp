// One kernel that fills any GPU and keeps its matrix cores busy.
#include "common/kernels.h"

int main() {
    launch_matrix_multiply(nullptr, 1024);
    OK(hipDeviceSynchronize());
}
