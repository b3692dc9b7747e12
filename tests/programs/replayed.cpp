// replayed CASE [VALUE]: programs for replay and snapshots. Each prints a digest of the memory that its kernels
// changed.
#include <fstream>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "common/kernels.h"

namespace {
constexpr uint32_t kCount = 1U << 18;  // one megabyte
constexpr size_t kBytes = kCount * sizeof(uint32_t);

uint32_t *filled(size_t bytes = kBytes) {
    std::vector<uint32_t> host(kCount);
    for (uint32_t index = 0; index < kCount; index++) host[index] = index * 2654435761U;
    uint32_t *device = nullptr;
    OK(hipMalloc(&device, bytes));
    OK(hipMemcpy(device, host.data(), kBytes, hipMemcpyHostToDevice));
    return device;
}

void print_digest(const char *name, const void *device, size_t bytes) {
    std::vector<unsigned char> host(bytes);
    OK(hipMemcpy(host.data(), device, bytes, hipMemcpyDeviceToHost));
    unsigned long digest = 0;
    for (const unsigned char byte : host) digest = digest * 1000003 + byte;
    SAY("digest %s %lx", name, digest);
}

// An in-place increment, a module variable and a pointer chain, launched directly and from a graph.
void effects(const char *) {
    hipStream_t stream = new_stream();
    uint32_t *data = filled();
    std::vector<Link *> links;
    for (Link link{nullptr, 5}; links.size() < 3; link.next = links.back()) {
        OK(hipMalloc(&links.emplace_back(), sizeof link));
        OK(hipMemcpy(links.back(), &link, sizeof link, hipMemcpyHostToDevice));
    }
    const auto launch_all = [&] {
        launch_increment(stream, data, kCount);
        launch_bump_module_total(stream, 3);
        launch_follow_chain(stream, links.back());
    };
    launch_all();
    hipGraph_t graph = nullptr;
    hipGraphExec_t ready = nullptr;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    launch_all();
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
    OK(hipGraphLaunch(ready, stream));
    OK(hipStreamSynchronize(stream));
    print_digest("data", data, kBytes);
    for (const Link *link : links) print_digest("visits", &link->visits, sizeof link->visits);
    SAY("digest module %u", read_module_total());
}

// Allocates a gigabyte, and writes a megabyte of it.
void sparse(const char *) {
    uint32_t *data = filled(size_t{1} << 30);
    launch_increment(nullptr, data, kCount);
    print_digest("data", data, kBytes);
}

// Several threads increment buffers of their own, allocating, copying and freeing all the while.
void threads(const char *) {
    std::vector<std::thread> all(3);
    for (std::thread &thread : all) {
        thread = std::thread([] {
            hipStream_t stream = new_stream();
            for (int round = 0; round < 4; round++) {
                uint32_t *data = filled(), second = 0;
                for (int again = 0; again < 2; again++) launch_increment(stream, data, kCount);
                OK(hipStreamSynchronize(stream));
                OK(hipMemcpy(&second, data + 1, sizeof second, hipMemcpyDeviceToHost));
                EXPECT(second == 2654435761U + 2);
                OK(hipFree(data));
            }
        });
    }
    for (std::thread &thread : all) thread.join();
}

// Counts its runs in a file. Each launches the same kernels in another order, and one that the others do not.
// A kernel's duration tells which launch it is: 10 us per workgroup, plus 1 us per earlier launch of that shape.
void shuffled(const char *counter) {
    unsigned run = 0;
    std::ifstream(counter) >> run;
    std::ofstream(counter) << run + 1;
    std::map<unsigned, unsigned> earlier;
    launch_empty(nullptr, 100 + run);
    for (unsigned step = 0; step < 6; step++) {
        const unsigned groups = 1 + (step + run) % 3;
        launch_spin_for(nullptr, groups * 10000 + 1000 * earlier[groups]++, groups);
        if (step == run % 6) launch_scale(nullptr, 7, 64, nullptr);
    }
    OK(hipDeviceSynchronize());
}
}  // namespace

int main(int count, char **arguments) {
    const std::map<std::string, void (*)(const char *)> cases = {
        {"effects", effects}, {"sparse", sparse}, {"threads", threads}, {"shuffled", shuffled}};
    EXPECT(count > 1);
    cases.at(arguments[1])(arguments[2]);
    SAY("done");
}
