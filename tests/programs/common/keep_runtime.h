#pragma once
#include <hsa/hsa.h>

#include "check.h"

// For a process that shares its memory with others. When ROCr 7.2 shuts down, it does not wait for the thread that
// serves them, and on a busy host that thread then corrupts the heap. One more reference keeps it from shutting down.
inline void keep_runtime() { OK(hsa_init()); }
