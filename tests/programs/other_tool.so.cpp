// Someone else's HSA tool, which intercepts queues too. With OTHER_TOOL_REFUSES set, it makes queue interception fail,
// as some runtimes do.
#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>

#include "common/check.h"

// What makes rocprofiler-register, where ROCr has it, skip HSA_TOOLS_LIB.
extern "C" void *rocprofiler_configure(uint32_t, const char *, uint32_t, void *) { return nullptr; }

namespace {
AmdExtTable *extensions;

void on_packets(const void *packets, uint64_t count, uint64_t, void *, hsa_amd_queue_intercept_packet_writer write) {
    for (uint64_t index = 0; index < count; index++) {
        const uint16_t header = static_cast<const hsa_kernel_dispatch_packet_t *>(packets)[index].header;
        if ((header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH) SAY("other tool saw a dispatch");
    }
    write(packets, count);
}

hsa_status_t create_queue(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                          void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data, uint32_t private_bytes,
                          uint32_t group_bytes, hsa_queue_t **queue) {
    OK(extensions->hsa_amd_queue_intercept_create_fn(agent, size, type, on_error, data, private_bytes, group_bytes,
                                                     queue));
    return extensions->hsa_amd_queue_intercept_register_fn(*queue, on_packets, nullptr);
}
}  // namespace

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
    SAY("other tool loaded");
    if (std::getenv("OTHER_TOOL_REFUSES") != nullptr) {
        table->amd_ext_->hsa_amd_queue_intercept_create_fn = [](auto...) { return HSA_STATUS_ERROR_OUT_OF_RESOURCES; };
    } else {
        extensions = table->amd_ext_;
        table->core_->hsa_queue_create_fn = create_queue;
    }
    return true;
}
