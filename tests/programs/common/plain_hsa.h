// The little that a plain HSA program needs: agents, memory, code objects and packets.
#pragma once
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <string>
#include <vector>

#include "check.h"

constexpr uint16_t kInOrder = 1 << HSA_PACKET_HEADER_BARRIER;
constexpr uint16_t kFences = HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                             HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;

inline std::vector<hsa_agent_t> agents(hsa_device_type_t wanted) {
    std::vector<hsa_agent_t> all, chosen;
    const auto add = [](hsa_agent_t agent, void *list) {
        static_cast<std::vector<hsa_agent_t> *>(list)->push_back(agent);
        return HSA_STATUS_SUCCESS;
    };
    OK(hsa_iterate_agents(add, &all));
    for (const hsa_agent_t agent : all) {
        hsa_device_type_t type{};
        OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
        if (type == wanted) chosen.push_back(agent);
    }
    return chosen;
}

inline hsa_agent_t cpu() { return agents(HSA_DEVICE_TYPE_CPU).at(0); }

// From the first pool of `owner`. No GPU but the owner can reach it yet.
inline void *allocate_private(hsa_agent_t owner, size_t bytes, uint32_t flags = 0) {
    hsa_amd_memory_pool_t pool{};
    const auto first = [](hsa_amd_memory_pool_t found, void *out) {
        *static_cast<hsa_amd_memory_pool_t *>(out) = found;
        return HSA_STATUS_INFO_BREAK;
    };
    hsa_amd_agent_iterate_memory_pools(owner, first, &pool);
    void *memory = nullptr;
    OK(hsa_amd_memory_pool_allocate(pool, bytes, flags, &memory));
    return memory;
}

template <class T>
T *allocate(hsa_agent_t owner, hsa_agent_t gpu, size_t count = 1) {
    void *memory = allocate_private(owner, count * sizeof(T));
    OK(hsa_amd_agents_allow_access(1, &gpu, nullptr, memory));
    return static_cast<T *>(memory);
}

inline hsa_signal_t new_signal(hsa_signal_value_t value = 1) {
    hsa_signal_t signal{};
    OK(hsa_signal_create(value, 0, nullptr, &signal));
    return signal;
}

// Waits for zero, checks that the signal went no further, and makes it ready for another use.
inline void await(hsa_signal_t signal) {
    while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX, HSA_WAIT_STATE_BLOCKED) > 0) {
    }
    EXPECT(hsa_signal_exchange_relaxed(signal, 1) == 0);
}

// Loads FOLDER/gfxNNN.co.
inline hsa_executable_t load(hsa_agent_t gpu, const std::string &folder) {
    char target[64] = {};
    OK(hsa_agent_get_info(gpu, HSA_AGENT_INFO_NAME, target));
    const int file = open((folder + "/" + target + ".co").c_str(), O_RDONLY | O_CLOEXEC);
    hsa_code_object_reader_t reader{};
    hsa_executable_t executable{};
    OK(hsa_code_object_reader_create_from_file(file, &reader));
    OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr, &executable));
    OK(hsa_executable_load_agent_code_object(executable, gpu, reader, nullptr, nullptr));
    OK(hsa_executable_freeze(executable, nullptr));
    OK(hsa_code_object_reader_destroy(reader));
    close(file);
    return executable;
}

inline uint64_t kernel(hsa_executable_t executable, hsa_agent_t gpu, const std::string &name) {
    hsa_executable_symbol_t symbol{};
    uint64_t object = 0;
    OK(hsa_executable_get_symbol_by_name(executable, (name + ".kd").c_str(), &gpu, &symbol));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &object));
    return object;
}

inline hsa_queue_t *new_queue(hsa_agent_t gpu, uint32_t size = 1024) {
    hsa_queue_t *queue = nullptr;
    OK(hsa_queue_create(gpu, size, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, UINT32_MAX, UINT32_MAX, &queue));
    return queue;
}

inline hsa_kernel_dispatch_packet_t dispatch(uint64_t object, uint32_t groups, void *arguments,
                                             hsa_signal_t done = {}) {
    hsa_kernel_dispatch_packet_t packet{};
    packet.header = HSA_PACKET_TYPE_KERNEL_DISPATCH | kInOrder | kFences;
    packet.setup = 1;
    packet.workgroup_size_x = 64;
    packet.grid_size_x = groups * 64;
    packet.workgroup_size_y = packet.workgroup_size_z = packet.grid_size_y = packet.grid_size_z = 1;
    packet.kernel_object = object;
    packet.kernarg_address = arguments;
    packet.completion_signal = done;
    return packet;
}

inline hsa_barrier_and_packet_t barrier(hsa_signal_t wait_for, hsa_signal_t done = {}) {
    hsa_barrier_and_packet_t packet{};
    packet.header = HSA_PACKET_TYPE_BARRIER_AND | kInOrder | kFences;
    packet.dep_signal[0] = wait_for;
    packet.completion_signal = done;
    return packet;
}

template <class Packet>
void push(hsa_queue_t *queue, const Packet &packet, bool ring = true) {
    static_assert(sizeof packet == 64);
    const uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(20);
    uint32_t words[16];
    std::memcpy(words, &packet, sizeof words);
    uint32_t *slot = static_cast<uint32_t *>(queue->base_address) + index % queue->size * 16;
    std::memcpy(slot + 1, words + 1, 60);
    __atomic_store_n(slot, words[0], __ATOMIC_RELEASE);
    if (ring) hsa_signal_store_screlease(queue->doorbell_signal, static_cast<hsa_signal_value_t>(index));
}
