// Stands in for amd-smi, and is compiled against its real header, so that rcap reads the real layouts.
// It lists the simulated machine's first two GPUs in reverse order. The second has a current power and a hot spot, as
// an MI300 has; the first an average power and an edge temperature. STAND_IN_VERSION makes it claim another version.
#include <amd_smi/amdsmi.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#ifdef AMDSMI_LIB_VERSION_YEAR
#define NAMED(name) name
#else
#define NAMED(name) AMDSMI_##name
#endif

namespace {
unsigned numbers[] = {2, 1};
unsigned number(void *handle) { return *static_cast<unsigned *>(handle); }
amdsmi_status_t ok_if(bool holds) { return holds ? AMDSMI_STATUS_SUCCESS : AMDSMI_STATUS_NOT_SUPPORTED; }
}  // namespace

amdsmi_status_t amdsmi_get_lib_version(amdsmi_version_t *version) {
    const char *claimed = std::getenv("STAND_IN_VERSION");
#ifdef AMDSMI_LIB_VERSION_YEAR
    *version = {AMDSMI_LIB_VERSION_YEAR, AMDSMI_LIB_VERSION_MAJOR, AMDSMI_LIB_VERSION_MINOR, 0, ""};
#else
    *version = {AMDSMI_LIB_VERSION_MAJOR, AMDSMI_LIB_VERSION_MINOR, 0, ""};
#endif
    if (claimed != nullptr) version->major = std::atoi(claimed);
    return ok_if(true);
}

amdsmi_status_t amdsmi_init(uint64_t flags) {
    std::puts("The real one prints too.");
    return ok_if(flags == AMDSMI_INIT_AMD_GPUS);
}

amdsmi_status_t amdsmi_get_socket_handles(uint32_t *count, amdsmi_socket_handle *sockets) {
    sockets[0] = &numbers[0];
    sockets[1] = &numbers[1];
    *count = 2;
    return ok_if(true);
}

amdsmi_status_t amdsmi_get_processor_handles(amdsmi_socket_handle socket, uint32_t *count,
                                             amdsmi_processor_handle *gpus) {
    gpus[0] = socket;
    *count = 1;
    return ok_if(true);
}

amdsmi_status_t amdsmi_get_gpu_device_uuid(amdsmi_processor_handle gpu, unsigned *length, char *uuid) {
    std::snprintf(uuid, *length, number(gpu) == 1 ? "51ff74a1-0000-1000-80a1-000000abc00%u" : "GPU-51a1000000abc00%u",
                  number(gpu));
    return ok_if(*length >= AMDSMI_GPU_UUID_SIZE);
}

amdsmi_status_t amdsmi_get_gpu_bdf_id(amdsmi_processor_handle, uint64_t *) { return ok_if(false); }

amdsmi_status_t amdsmi_get_clock_info(amdsmi_processor_handle gpu, amdsmi_clk_type_t type, amdsmi_clk_info_t *info) {
    std::memset(info, 1, sizeof *info);
#ifdef AMDSMI_LIB_VERSION_YEAR
    info->cur_clk = 1000 + number(gpu);
#else
    info->clk = 1000 + number(gpu);
#endif
    return ok_if(type == NAMED(CLK_TYPE_GFX));
}

amdsmi_status_t amdsmi_get_power_info(amdsmi_processor_handle gpu, amdsmi_power_info_t *info) {
    std::memset(info, 1, sizeof *info);
    info->current_socket_power = number(gpu) == 2 ? 302 : 0xffff;
    info->average_socket_power = number(gpu) == 1 ? 301 : 0xffff;
    return ok_if(true);
}

amdsmi_status_t amdsmi_get_temp_metric(amdsmi_processor_handle gpu, amdsmi_temperature_type_t place,
                                       amdsmi_temperature_metric_t metric, int64_t *degrees) {
    *degrees = 60 + number(gpu);
    const auto reported = number(gpu) == 2 ? NAMED(TEMPERATURE_TYPE_HOTSPOT) : NAMED(TEMPERATURE_TYPE_EDGE);
    return ok_if(place == reported && metric == AMDSMI_TEMP_CURRENT);
}
