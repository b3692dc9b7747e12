// naive_counting CODE_OBJECTS CASE: counts with aqlprofile and no profiler, rightly or with one mistake, to show
// that the simulator punishes what hardware would. Prints each read as "count N". See `main` for the cases.
#include <aqlprofile-sdk/aql_profile_v2.h>
#include <hsa/amd_hsa_signal.h>
#include <sys/ioctl.h>

#include <cerrno>

#include "common/plain_hsa.h"

namespace {
constexpr uint32_t kWaves = 4, kRdnaWaveCycles = 24;
Arguments arguments;
hsa_agent_t gpu;

bool is_case(const char *name) { return arguments.is(2, name); }

hsa_status_t allocate_buffer(void **out, uint64_t bytes, aqlprofile_buffer_desc_flags_t, void *) {
    *out = allocate_private(cpu(), bytes, is_case("not_executable") ? 0 : HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG);
    std::memset(*out, 0, bytes);
    return is_case("unmapped") ? HSA_STATUS_SUCCESS : hsa_amd_agents_allow_access(1, &gpu, nullptr, *out);
}

struct Counter {
    aqlprofile_handle_t set{};
    aqlprofile_pmc_aql_packets_t packets{};
    hsa_signal_t done = new_signal();

    explicit Counter(uint32_t sq_event) {
        char target[64] = {};
        aqlprofile_agent_info_t info{target, 0, 0, 0, 0};
        const auto get = [](int what, void *to) { OK(hsa_agent_get_info(gpu, hsa_agent_info_t(what), to)); };
        get(HSA_AGENT_INFO_NAME, target);
        get(HSA_AMD_AGENT_INFO_NUM_XCC, &info.xcc_num);
        get(HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES, &info.se_num);
        get(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT, &info.cu_num);
        get(HSA_AMD_AGENT_INFO_NUM_SHADER_ARRAYS_PER_SE, &info.shader_arrays_per_se);
        aqlprofile_agent_handle_t agent{};
        OK(aqlprofile_register_agent(&agent, &info));
        const aqlprofile_pmc_event_t event{0, sq_event, {}, HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_SQ};
        const auto copy = [](void *to, const void *from, size_t bytes, void *) {
            std::memcpy(to, from, bytes);
            return HSA_STATUS_SUCCESS;
        };
        const auto keep = [](void *, void *) {};
        OK(aqlprofile_pmc_create_packets(&set, &packets, {agent, &event, 1}, allocate_buffer, keep, copy, nullptr));
    }

    void submit(hsa_queue_t *queue, hsa_ext_amd_aql_pm4_packet_t packet, uint16_t header = kInOrder) const {
        packet.header = header;
        packet.completion_signal = done;
        push(queue, packet);
        await(done);
    }

    void read(hsa_queue_t *queue, uint16_t header = kInOrder) const {
        submit(queue, packets.read_packet, header);
        uint64_t total = 0;
        const auto add = [](aqlprofile_pmc_event_t, uint64_t, uint64_t value, void *sum) {
            *static_cast<uint64_t *>(sum) += value;
            return HSA_STATUS_SUCCESS;
        };
        OK(aqlprofile_pmc_iterate_data(set, add, &total));
        SAY("count %lu", total);
    }
};

// Asks for the driver's profiler lock, with counting on every queue, in both encodings.
void reserve() {
    constexpr int kDriverId = 0xA112;
    uint32_t id = 0;
    OK(hsa_agent_get_info(gpu, hsa_agent_info_t(kDriverId), &id));
    const int driver = open("/dev/kfd", O_RDWR | O_CLOEXEC);
    uint32_t out_of_tree[10] = {0, 0, id, 1, 1}, mainline[4] = {0, id, 1, 1};
    const int first = ioctl(driver, 0xC0284B86, out_of_tree) == 0 ? 0 : errno;
    const int second = ioctl(driver, 0xC0104B28, mainline) == 0 ? 0 : errno;
    SAY("lock %d %d", first, second);
}
}  // namespace

int main(int argc, char **argv) {
    arguments = {argc, argv};
    OK(hsa_init());
    gpu = agents(HSA_DEVICE_TYPE_GPU).at(0);
    const uint64_t spin_for = kernel(load(gpu, arguments.text(1)), gpu, "spin_for");
    hsa_queue_t *queue = new_queue(gpu), *other = new_queue(gpu);
    OK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
    const hsa_signal_t done = new_signal();
    uint64_t *ns = allocate<uint64_t>(cpu(), gpu);
    *ns = is_case("wrap") ? 50'000'000 : is_case("early_read") ? 1'000'000'000 : 100'000;

    const Counter counter(is_case("wrap") ? kRdnaWaveCycles : kWaves);
    if (is_case("lock")) reserve();
    if (is_case("polluted")) counter.submit(other, counter.packets.start_packet);
    counter.submit(queue, counter.packets.start_packet);
    if (is_case("lock") || is_case("watch")) {
        SAY("watching");
        wait_for_test();
    }
    if (is_case("polluted") || is_case("not_enabled")) {
        push(other, dispatch(spin_for, 7, ns, done));
        await(done);
    }
    push(queue, dispatch(spin_for, 10000, ns, done));
    counter.read(queue, is_case("early_read") ? 0 : kInOrder);
    await(done);
    SAY("ticks %lu", reinterpret_cast<const amd_signal_t *>(done.handle)->start_ts);
    for (int again = 0; is_case("repeat") && again < 5; again++) counter.read(queue);
    _exit(0);
}
