// Preloaded, this gives ROCr 7.2 the shape of ROCm 10's. Tools are handed the longer tables, the new functions are
// exported, and every queue is made through hsa_amd_queue_create, as ROCm 10's HIP makes them.
//
// With ROCM10_SUCCESSOR set, it is a release that no profiler knows: the table is longer still, and queues are made by
// one of its new functions.
#include "common/rocm10.h"

#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>

#include <sstream>
#include <string>
#include <vector>

using namespace rocm10;

namespace {
constexpr size_t kSuccessorBytes = kTableBytes + 3 * sizeof(void *);

// The runtime's own functions, and the tables that tools see and change.
CoreApiTable core;
AmdExtTable extensions;
void *long_extensions[kSuccessorBytes / sizeof(void *)];
void *long_tools[kToolsTableBytes / sizeof(void *)];

// Never destroyed, as the runtime is called after exit handlers have run.
std::vector<void *> &tools() {
    static auto *loaded = new std::vector<void *>;
    return *loaded;
}

template <class Function>
void put(size_t offset, Function *function) {
    long_extensions[offset / sizeof(void *)] = reinterpret_cast<void *>(function);
}

template <class... Arguments>
hsa_status_t through_table(size_t offset, Arguments... arguments) {
    return reinterpret_cast<hsa_status_t (*)(Arguments...)>(long_extensions[offset / sizeof(void *)])(arguments...);
}

hsa_status_t create_one(hsa_agent_t agent, QueueDescriptor &asked) {
    asked.queue = nullptr;
    bool is_valid = asked.version == 1 && asked.ring_bytes % 64 == 0 && asked.cu_mask_bits % 32 == 0;
    for (const uint32_t word : asked.reserved) is_valid = is_valid && word == 0;
    if (!is_valid || asked.priority > HSA_AMD_QUEUE_PRIORITY_HIGH) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    if (asked.engine != 0) return HSA_STATUS_ERROR_INVALID_QUEUE_CREATION;
    const hsa_status_t status =
        core.hsa_queue_create_fn(agent, asked.ring_bytes / 64, asked.type, asked.on_error, asked.error_data,
                                 asked.private_segment_size, UINT32_MAX, &asked.queue);
    if (status != HSA_STATUS_SUCCESS) return status;
    if (asked.priority != HSA_AMD_QUEUE_PRIORITY_NORMAL)
        OK(extensions.hsa_amd_queue_set_priority_fn(asked.queue, asked.priority));
    if (asked.cu_mask_bits != 0) {
        OK(extensions.hsa_amd_queue_cu_set_mask_fn(asked.queue, asked.cu_mask_bits, asked.cu_mask));
    }
    return status;
}

hsa_status_t create_queues(hsa_agent_t agent, QueueDescriptor *descriptors, uint32_t count) {
    if (descriptors == nullptr || count == 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    hsa_status_t first_error = HSA_STATUS_SUCCESS;
    for (uint32_t index = 0; index < count; index++) {
        const hsa_status_t status = create_one(agent, descriptors[index]);
        if (first_error == HSA_STATUS_SUCCESS) first_error = status;
    }
    return first_error;
}

// Takes the place of hsa_queue_create, so that programs built for ROCm 7 use the new call.
hsa_status_t create_as_hip_does(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, OnQueueError on_error,
                                void *data, uint32_t private_bytes, uint32_t, hsa_queue_t **queue) {
    QueueDescriptor asked;
    asked.ring_bytes = size * 64;
    asked.type = type;
    asked.on_error = on_error;
    asked.error_data = data;
    asked.private_segment_size = private_bytes;
    const bool is_successor = secure_getenv("ROCM10_SUCCESSOR") != nullptr;
    const hsa_status_t status = through_table(is_successor ? kTableBytes : kQueueCreate, agent, &asked, 1U);
    *queue = asked.queue;
    return status;
}

hsa_status_t acquire_counted_queue(hsa_agent_t agent, hsa_queue_type_t type, hsa_amd_queue_priority_t,
                                   OnQueueError on_error, void *data, uint64_t, hsa_queue_t **queue) {
    return core.hsa_queue_create_fn(agent, 1024, type, on_error, data, 0, 0, queue);
}

// An operation takes 1 off its signal, however many entries it has. Swaps move their data by way of the host.
hsa_status_t copy_batch(const CopyOperation *operations, uint32_t count, uint32_t waits, const hsa_signal_t *wait_for) {
    for (const CopyOperation *asked = operations; asked != operations + count; asked++) {
        if (asked->kind == kSwap) {
            std::vector<char> first(asked->bytes), second(asked->bytes_back);
            OK(core.hsa_memory_copy_fn(first.data(), asked->source, first.size()));
            OK(core.hsa_memory_copy_fn(second.data(), asked->target, second.size()));
            OK(core.hsa_memory_copy_fn(asked->target, first.data(), first.size()));
            OK(core.hsa_memory_copy_fn(asked->source, second.data(), second.size()));
            core.hsa_signal_subtract_screlease_fn(asked->done, 1);
            continue;
        }
        const auto copy = [&](void *target, hsa_agent_t to, const void *source, size_t bytes) {
            OK(extensions.hsa_amd_memory_async_copy_fn(target, to, source, asked->from, bytes, waits, wait_for,
                                                       asked->done));
        };
        if (asked->entries == 0) copy(asked->target, asked->to, asked->source, asked->bytes);
        if (asked->entries > 1) core.hsa_signal_add_screlease_fn(asked->done, asked->entries - 1);
        for (int entry = 0; entry < asked->entries; entry++) {
            const bool is_broadcast = asked->kind == kBroadcast;
            copy(asked->targets[entry], asked->to_each[entry], is_broadcast ? asked->source : asked->sources[entry],
                 is_broadcast ? asked->bytes : asked->bytes_each[entry]);
        }
    }
    return HSA_STATUS_SUCCESS;
}

hsa_status_t read_file(uint64_t file, void *target, uint64_t bytes, int64_t offset, uint64_t *copied, int32_t *) {
    std::vector<char> staged(bytes);
    *copied = pread(static_cast<int>(file), staged.data(), bytes, offset);
    return core.hsa_memory_copy_fn(target, staged.data(), bytes);
}

// For the ways of sharing memory, which the simulator does not model. A profiler has only to notice them.
hsa_status_t succeed() { return HSA_STATUS_SUCCESS; }

template <class Table>
void lengthen(const Table *table, void **longer, size_t bytes) {
    std::memset(static_cast<void *>(longer), 0, bytes);
    std::memcpy(static_cast<void *>(longer), table, sizeof *table);
    reinterpret_cast<Table *>(longer)->version.minor_id = bytes;
}

using Dlsym = void *(*)(void *, const char *);

Dlsym real_dlsym() { return reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5")); }
}  // namespace

extern "C" {
// The runtime is told that this library is the only tool. It then loads the others itself.
char *getenv(const char *name) noexcept {
    Dl_info caller{}, own{};
    if (std::strcmp(name, "HSA_TOOLS_LIB") == 0 && dladdr(__builtin_return_address(0), &caller) != 0 &&
        std::strstr(caller.dli_fname, "libhsa-runtime64") != nullptr && dladdr(&core, &own) != 0) {
        return const_cast<char *>(own.dli_fname);
    }
    return secure_getenv(name);
}

bool OnLoad(HsaApiTable *table, uint64_t version, uint64_t failures, const char *const *failed) {
    core = *table->core_;
    extensions = *table->amd_ext_;
    lengthen(&extensions, long_extensions,
             secure_getenv("ROCM10_SUCCESSOR") != nullptr ? kSuccessorBytes : kTableBytes);
    lengthen(table->tools_, long_tools, kToolsTableBytes);
    put(kFileRead, read_file);
    put(kCountedQueueAcquire, acquire_counted_queue);
    put(kBatchCopy, copy_batch);
    for (const size_t offset : {kExportFabricHandle, kImportFabricHandle, kMapBufferWithSize}) put(offset, succeed);
    for (const size_t offset : {kQueueCreate, kTableBytes}) put(offset, create_queues);

    static HsaApiTable root;
    root = *table;
    root.amd_ext_ = reinterpret_cast<AmdExtTable *>(long_extensions);
    root.tools_ = reinterpret_cast<ToolsApiTable *>(long_tools);
    const char *named = secure_getenv("HSA_TOOLS_LIB");
    std::istringstream names(named != nullptr ? named : "");
    for (std::string name; names >> name;) {
        void *tool = tools().emplace_back(dlopen(name.c_str(), RTLD_LAZY));
        EXPECT(tool != nullptr);
        reinterpret_cast<decltype(&OnLoad)>(real_dlsym()(tool, "OnLoad"))(&root, version, failures, failed);
    }

    // The runtime's exports go through its own table, which must now have the tools' hooks.
    *table->amd_ext_ = *root.amd_ext_;
    table->amd_ext_->version = extensions.version;
    table->core_->hsa_queue_create_fn = create_as_hip_does;
    return true;
}

void OnUnload() {
    for (void *tool : tools()) {
        if (void *unload = real_dlsym()(tool, "OnUnload")) reinterpret_cast<decltype(&OnUnload)>(unload)();
    }
    tools().clear();
}

hsa_status_t hsa_amd_queue_create(hsa_agent_t agent, QueueDescriptor *descriptors, uint32_t count) {
    return through_table(kQueueCreate, agent, descriptors, count);
}

// For the tests: any function of the longer table, and the tools' answer.
void *rocm10_function(size_t offset) { return long_extensions[offset / sizeof(void *)]; }

bool rocm10_tool_completes_signals() {
    HostUpdateQuery query{7, 0};
    void *ask = long_tools[kHostUpdateQuery / sizeof(void *)];
    return ask != nullptr && reinterpret_cast<hsa_status_t (*)(HostUpdateQuery *)>(ask)(&query) == 0 &&
           query.answer != 0;
}

// A look-up in the runtime's own handle finds the new call too. Every other goes on with its caller's return address.
__attribute__((visibility("hidden"))) Dlsym rocm10_choose_dlsym(void *, const char *name) {
    const Dlsym found = [](void *, const char *) { return reinterpret_cast<void *>(hsa_amd_queue_create); };
    return std::strcmp(name, "hsa_amd_queue_create") == 0 ? found : real_dlsym();
}
}

asm(R"(
    .text
    .globl dlsym
    .type dlsym, @function
dlsym:
    push %rdi
    push %rsi
    push %rsi
    call rocm10_choose_dlsym
    pop %rsi
    pop %rsi
    pop %rdi
    jmp *%rax
)");
