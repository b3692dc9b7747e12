// What ROCm 10's HSA interface adds that a profiler must know of. No package here has its headers, so the layouts are
// written out from AMD's sources of interface 1.34. rocm10.so provides the functions.
#pragma once
#include <dlfcn.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <cstddef>

#include "check.h"

namespace rocm10 {
// Byte offsets in the table of AMD's extensions, and in the table that tools fill in.
constexpr size_t kFileRead = 616, kCountedQueueAcquire = 624, kBatchCopy = 640, kExportFabricHandle = 688,
                 kImportFabricHandle = 696, kQueueCreate = 704, kMapBufferWithSize = 736, kTableBytes = 760;
constexpr size_t kHostUpdateQuery = 64, kToolsTableBytes = 72;

using OnQueueError = void (*)(hsa_status_t, hsa_queue_t *, void *);

struct QueueDescriptor {
    uint16_t version = 1;
    uint16_t flags = 0;
    uint8_t engine = 0;
    uint8_t reserved_header[3] = {};
    uint32_t ring_bytes = 1024 * 64;
    hsa_amd_queue_priority_t priority = HSA_AMD_QUEUE_PRIORITY_NORMAL;
    OnQueueError on_error = nullptr;
    void *error_data = nullptr;
    hsa_queue_t *queue = nullptr;
    const uint32_t *cu_mask = nullptr;
    hsa_queue_type32_t type = HSA_QUEUE_TYPE_MULTI;
    uint32_t private_segment_size = UINT32_MAX;
    uint32_t cu_mask_bits = 0;
    uint32_t reserved[9] = {};
};
static_assert(sizeof(QueueDescriptor) == 96 && offsetof(QueueDescriptor, cu_mask_bits) == 56);

enum CopyKind : uint16_t { kLinear, kBroadcast, kSwap };  // NOLINT(performance-enum-size): the interface fixes it

struct CopyOperation {
    uint16_t version = 1;
    uint16_t kind = kLinear;
    uint16_t entries = 0;
    uint16_t traffic_class = 0;
    hsa_signal_t done{};
    union {
        void *source = nullptr;
        void **sources;
    };
    hsa_agent_t from{};
    union {
        hsa_agent_t to{};
        hsa_agent_t *to_each;
    };
    union {
        void *target = nullptr;
        void **targets;
    };
    union {
        size_t bytes = 0;
        size_t *bytes_each;
    };
    size_t bytes_back = 0;
    uint64_t conditions[8] = {};
};
static_assert(sizeof(CopyOperation) == 128);

struct ExtendedDispatch {
    uint16_t header;
    uint8_t format, dimensions;
    uint16_t workgroup[3], reserved;
    uint32_t clusters_x;
    uint16_t clusters_y, clusters_z;
    uint8_t cluster_size[3], hints;
    uint32_t private_segment_size, group_segment_size;
    uint64_t kernel_object;
    void *arguments;
    hsa_signal_t dependency, done;
};
static_assert(sizeof(ExtendedDispatch) == 64 && offsetof(ExtendedDispatch, dependency) == 48);

struct FabricHandle {
    uint8_t bytes[16];
};

struct HostUpdateQuery {
    uint32_t kind;
    uint8_t answer;
};

// Calls a function of rocm10.so, which programs are not linked to.
template <class Result = hsa_status_t, class... Arguments>
Result call(const char *name, Arguments... arguments) {
    void *function = dlsym(RTLD_DEFAULT, name);
    EXPECT(function != nullptr);
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}
}  // namespace rocm10
