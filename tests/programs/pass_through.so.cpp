// The baseline of the capture benchmark: an HSA tool that intercepts every queue and changes nothing.
#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>

#include "common/check.h"

namespace {
AmdExtTable *amd;

void forward(const void *packets, uint64_t count, uint64_t, void *, hsa_amd_queue_intercept_packet_writer write) {
    write(packets, count);
}

hsa_status_t create_queue(hsa_agent_t gpu, uint32_t size, hsa_queue_type32_t type,
                          void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data, uint32_t private_bytes,
                          uint32_t group_bytes, hsa_queue_t **out) {
    OK(amd->hsa_amd_queue_intercept_create_fn(gpu, size, type, on_error, data, private_bytes, group_bytes, out));
    SAY("intercepted");
    return amd->hsa_amd_queue_intercept_register_fn(*out, forward, nullptr);
}
}  // namespace

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
    amd = table->amd_ext_;
    table->core_->hsa_queue_create_fn = create_queue;
    return true;
}
