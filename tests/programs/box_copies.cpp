// Copies a box out of the middle of a block: to the GPU, within it and back. Checks every byte, inside and outside.
#include <hip/hip_runtime_api.h>

#include "common/check.h"

namespace {
constexpr size_t kPitch = 1024, kRows = 64, kSlices = 4, kBytes = kPitch * kRows * kSlices;

uint8_t pattern(size_t x, size_t y, size_t z) { return 1 + (x + 7 * y + 31 * z) % 251; }

void copy(void *to, hipPos to_at, void *from, hipPos from_at, hipExtent extent, hipMemcpyKind kind) {
    hipMemcpy3DParms box{};
    box.dstPtr = make_hipPitchedPtr(to, kPitch, kPitch, kRows), box.dstPos = to_at;
    box.srcPtr = make_hipPitchedPtr(from, kPitch, kPitch, kRows), box.srcPos = from_at;
    box.extent = extent, box.kind = kind;
    OK(hipMemcpy3D(&box));
    OK(hipDeviceSynchronize());
}

void round_trip(uint8_t *source, uint8_t *target, void *first, void *second, hipPos at, hipExtent extent) {
    std::memset(target, 0, kBytes);
    copy(first, {16, 1, 0}, source, at, extent, hipMemcpyHostToDevice);
    copy(second, {32, 2, 1}, first, {16, 1, 0}, extent, hipMemcpyDeviceToDevice);
    copy(target, at, second, {32, 2, 1}, extent, hipMemcpyDeviceToHost);
    for (size_t index = 0; index < kBytes; index++) {
        const size_t x = index % kPitch, y = index / kPitch % kRows, z = index / kPitch / kRows;
        const bool is_inside = x - at.x < extent.width && y - at.y < extent.height && z - at.z < extent.depth;
        EXPECT(target[index] == (is_inside ? source[index] : 0));
    }
}
}  // namespace

int main() {
    uint8_t *source = nullptr, *target = nullptr;
    void *first = nullptr, *second = nullptr;
    OK(hipHostMalloc(&source, kBytes, hipHostMallocDefault));
    OK(hipHostMalloc(&target, kBytes, hipHostMallocDefault));
    for (void **device : {&first, &second}) OK(hipMalloc(device, kBytes));
    for (size_t index = 0; index < kBytes; index++) {
        source[index] = pattern(index % kPitch, index / kPitch % kRows, index / kPitch / kRows);
    }
    // Elements of 16 bytes, and then of one.
    round_trip(source, target, first, second, {64, 3, 1}, {768, 50, 3});
    round_trip(source, target, first, second, {5, 2, 0}, {701, 60, 2});
    SAY("done");
}
