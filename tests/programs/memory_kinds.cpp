// Increments memory of every kind in place, bumps a module variable and follows a pointer chain; checks each result.
#include <vector>

#include "common/kernels.h"

namespace {
constexpr uint32_t kCount = 1U << 16;
constexpr size_t kBytes = kCount * sizeof(uint32_t);

void increment_twice(const char *kind, void *memory, hipStream_t stream) {
    std::vector<uint32_t> host(kCount, 40);
    OK(hipMemcpyAsync(memory, host.data(), kBytes, hipMemcpyDefault, stream));
    for (int again = 0; again < 2; again++) launch_increment(stream, static_cast<uint32_t *>(memory), kCount);
    OK(hipMemcpyAsync(host.data(), memory, kBytes, hipMemcpyDefault, stream));
    OK(hipStreamSynchronize(stream));
    for (const uint32_t value : host) EXPECT(value == 42);
    SAY("ok %s", kind);
}

void follow_chain(hipStream_t stream) {
    std::vector<Link *> links;
    for (Link link{nullptr, 0}; links.size() < 4; link.next = links.back()) {
        OK(hipMalloc(&links.emplace_back(), sizeof link));
        OK(hipMemcpy(links.back(), &link, sizeof link, hipMemcpyHostToDevice));
    }
    launch_follow_chain(stream, links.back());
    OK(hipStreamSynchronize(stream));
    for (const Link *on_device : links) {
        Link link{};
        OK(hipMemcpy(&link, on_device, sizeof link, hipMemcpyDeviceToHost));
        EXPECT(link.visits == 1);
    }
    SAY("ok chain");
}
}  // namespace

int main() {
    hipStream_t stream = new_stream();
    void *memory = nullptr;
    OK(hipMalloc(&memory, kBytes));
    increment_twice("device", memory, stream);
    OK(hipHostMalloc(&memory, kBytes, hipHostMallocDefault));
    increment_twice("pinned", memory, stream);
    OK(hipMallocManaged(&memory, kBytes));
    increment_twice("managed", memory, stream);
    void *own_pages = std::aligned_alloc(4096, kBytes);
    OK(hipHostRegister(own_pages, kBytes, hipHostRegisterMapped));
    OK(hipHostGetDevicePointer(&memory, own_pages, 0));
    increment_twice("registered", memory, stream);
    OK(hipMallocAsync(&memory, kBytes, stream));
    increment_twice("pool", memory, stream);
    OK(hipFreeAsync(memory, stream));

    for (const uint32_t amount : {3U, 4U}) launch_bump_module_total(stream, amount);
    OK(hipStreamSynchronize(stream));
    EXPECT(read_module_total() == 7);
    SAY("ok module");
    follow_chain(stream);
    SAY("done");
}
