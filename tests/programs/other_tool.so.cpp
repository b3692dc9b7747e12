// Someone else's HSA tool. With OTHER_TOOL_REFUSES set, it makes queue interception fail, as some runtimes do.
#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>

#include "common/check.h"

// What makes rocprofiler-register, where ROCr has it, skip HSA_TOOLS_LIB.
extern "C" void *rocprofiler_configure(uint32_t, const char *, uint32_t, void *) { return nullptr; }

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
    SAY("other tool loaded");
    if (std::getenv("OTHER_TOOL_REFUSES") != nullptr) {
        table->amd_ext_->hsa_amd_queue_intercept_create_fn = [](auto...) { return HSA_STATUS_ERROR_OUT_OF_RESOURCES; };
    }
    return true;
}
