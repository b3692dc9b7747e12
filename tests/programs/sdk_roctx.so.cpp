// Stands in for rocprofiler-sdk's roctx, which no package here has. With no profiler of AMD's, it only counts levels.
#include <dlfcn.h>

namespace {
thread_local int level;
}

extern "C" {
int roctxRangePushA(const char *) { return level++; }
int roctxRangePop() { return level == 0 ? -1 : --level; }

// A private library finds its own functions by a default look-up, but only if dlsym knows who asks.
bool finds_itself() { return dlsym(RTLD_DEFAULT, "finds_itself") != nullptr; }
}
