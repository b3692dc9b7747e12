// Ten steps of a stencil, with a common mistake: both arrays cross the bus, both ways, in every step.
#include <stdio.h>

enum { kCount = 1 << 20, kSteps = 10 };
static double before[kCount], after[kCount];

int main(void) {
    for (int step = 0; step < kSteps; step++) {
#pragma omp target teams distribute parallel for map(tofrom : before, after)
        for (int i = 1; i < kCount - 1; i++) after[i] = (before[i - 1] + before[i + 1]) / 2;
    }
    puts("done");
}
