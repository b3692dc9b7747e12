// puppet STEP...: a HIP program that does as its arguments say, such as `puppet run:5 sync say:ready wait exit:3`.
// A step is a word and up to two values, joined by colons; see `steps` below. It ends by printing "done".
// As in launches.cpp, launch n of the process has 1 + n % 1000 workgroups.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "common/kernels.h"

namespace {
struct Step {
    std::string word, first, second;
    long a(long otherwise = 1) const { return first.empty() ? otherwise : std::stol(first); }
    long b(long otherwise = 1) const { return second.empty() ? otherwise : std::stol(second); }
};

constexpr long kDefaultNs = 20000;
char **next_step;
int current_gpu;
long current_stream;
std::atomic<long> launches;
struct Journal {
    uint64_t launched, waited_for;
};
volatile Journal *journal;
volatile std::sig_atomic_t caught;

hipStream_t stream(long number = current_stream) {
    static std::map<std::pair<int, long>, hipStream_t> streams;
    hipStream_t &chosen = streams[{current_gpu, number}];
    return chosen != nullptr ? chosen : chosen = new_stream();
}

uint32_t *shared_word(int number) {
    static uint32_t *words[] = {new_shared_word(), new_shared_word()};
    return words[number];
}

void launch(hipStream_t on, long ns) {
    const long number = launches++;
    launch_spin_for(on, ns, 1 + number % 1000);
    if (journal != nullptr) journal->launched = number + 1;
}

void synchronise(const Step &) {
    OK(hipDeviceSynchronize());
    if (journal != nullptr) journal->waited_for = launches;
}

void graph(const Step &step) {
    hipGraph_t captured = nullptr;
    hipGraphExec_t executable = nullptr;
    OK(hipStreamBeginCapture(stream(), hipStreamCaptureModeGlobal));
    for (long node = 0; node < step.a(); node++) launch(stream(), 5000);
    OK(hipStreamEndCapture(stream(), &captured));
    OK(hipGraphInstantiate(&executable, captured, nullptr, nullptr, 0));
    for (long again = 0; again < step.b(); again++) OK(hipGraphLaunch(executable, stream()));
}

void threads(const Step &step) {
    std::vector<std::thread> all;
    all.reserve(step.a());
    for (int number = 0; number < step.a(); number++) {
        all.emplace_back([&step, number] {
            OK(hipSetDevice(number % gpu_count()));
            hipStream_t own = new_stream();
            for (long n = 0; n < step.b(); n++) launch(own, kDefaultNs);
            OK(hipStreamSynchronize(own));
            SAY("thread %d", gettid());
        });
    }
    for (std::thread &thread : all) thread.join();
}

// To the GPU, and a quarter of it back.
void copy(const Step &step) {
    const size_t bytes = step.a();
    void *host = nullptr, *device = nullptr;
    OK(hipHostMalloc(&host, bytes, hipHostMallocDefault));
    OK(hipMalloc(&device, bytes));
    OK(hipMemcpy(device, host, bytes, hipMemcpyHostToDevice));
    OK(hipMemcpy(host, device, bytes / 4, hipMemcpyDeviceToHost));
}

void noise(const Step &step) {
    std::vector<uint64_t> words(step.a() / sizeof(uint64_t));
    uint64_t state = 1;
    for (uint64_t &word : words) word = state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    void *device = nullptr;
    OK(hipMalloc(&device, step.a()));
    OK(hipMemcpy(device, words.data(), step.a(), hipMemcpyHostToDevice));
}

// The child takes the steps up to "join", and the parent those after it.
void fork_child(const Step &) {
    const pid_t child = fork();
    if (child == 0) return;
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    while (std::strcmp(*next_step++, "join") != 0) {
    }
}

void open_journal(const Step &step) {
    const int file = open(step.first.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    OK(ftruncate(file, sizeof *journal));
    journal = static_cast<Journal *>(mmap(nullptr, sizeof *journal, PROT_WRITE, MAP_SHARED, file, 0));
}

// What a wild pointer might do: fills the writable shared mappings whose names contain a word with noise.
void scribble(const Step &step) {
    std::ifstream maps("/proc/self/maps");
    uint64_t noise = step.b();
    for (std::string line; std::getline(maps, line);) {
        if (line.find(" rw-s ") == std::string::npos || line.find(step.first) == std::string::npos) continue;
        void *start = nullptr, *end = nullptr;
        EXPECT(std::sscanf(line.c_str(), "%p-%p", &start, &end) == 2);
        for (auto *word = static_cast<uint64_t *>(start); word < end; word++) {
            noise = noise * 6364136223846793005ULL + 1442695040888963407ULL;
            *word = noise >> (noise >> 58);
        }
        SAY("scribbled");
    }
}

using Action = void (*)(const Step &);
// clang-format off
const std::map<std::string, Action> steps = {
    // Where the next launches go.
    {"gpu", [](const Step &s) { OK(hipSetDevice(current_gpu = static_cast<int>(s.a()))); }},
    {"stream", [](const Step &s) { current_stream = s.a(); }},
    // run:COUNT:NS, spread:COUNT:STREAMS, crawl:COUNT:STREAMS, graph:NODES:TIMES, threads:THREADS:COUNT
    {"run", [](const Step &s) { for (long n = 0; n < s.a(); n++) launch(stream(), s.b(kDefaultNs)); }},
    {"spread", [](const Step &s) { for (long n = 0; n < s.a(); n++) launch(stream(n % s.b()), 2000); }},
    {"crawl", [](const Step &s) { for (long n = 0; n < s.a(); n++) launch(stream(n % s.b()), 80000); }},
    {"graph", graph},
    {"threads", threads},
    {"empty", [](const Step &s) { for (long n = 0; n < s.a(); n++) launch_empty(stream()); }},
    {"cooperative", [](const Step &) { launch_empty_cooperatively(stream()); }},
    // A kernel that lasts until "open"; kernels that last until PARTIES of them have started, of which "overtake"
    // does not wait for the one before it on its stream.
    {"gate", [](const Step &) { launch_wait_for_flag(stream(), shared_word(0)); }},
    {"open", [](const Step &) { __atomic_store_n(shared_word(0), 1, __ATOMIC_RELEASE); }},
    {"meet", [](const Step &s) { launch_rendezvous(stream(), shared_word(1), s.a()); }},
    {"overtake", [](const Step &s) { launch_unordered_rendezvous(stream(), shared_word(1), s.a()); }},
    {"collective", [](const Step &s) { launch_collective(stream(), shared_word(1), s.a()); }},
    // "arrived:PARTIES" waits until so many of those kernels have started, and "arrive" makes the host a party.
    {"arrived", [](const Step &s) { while (__atomic_load_n(shared_word(1), __ATOMIC_ACQUIRE) < s.a()) usleep(1000); }},
    {"arrive", [](const Step &) { __atomic_fetch_add(shared_word(1), 1, __ATOMIC_RELEASE); }},
    // copy:BYTES, and noise:BYTES for device memory that does not compress.
    {"noise", noise},
    {"copy", copy},
    // Wait for the current GPU, or the current stream.
    {"sync", synchronise},
    {"drain", [](const Step &) { OK(hipStreamSynchronize(stream())); }},
    // sleep:MS. say:WORD prints the word and the process id. "wait" waits for a line on standard input.
    {"sleep", [](const Step &s) { usleep(s.a() * 1000); }},
    {"say", [](const Step &s) { SAY("%s %d", s.first.c_str(), getpid()); }},
    {"wait", [](const Step &) { wait_for_test(); }},
    // journal:FILE keeps the numbers of launches so far, and up to the last "sync", in a file, as eight bytes each.
    {"journal", open_journal},
    // catch:SIGNAL installs a handler, and "pause" waits until it has run.
    {"catch", [](const Step &s) { std::signal(static_cast<int>(s.a()), [](int) { caught = caught + 1; }); }},
    {"pause", [](const Step &) { while (caught == 0) usleep(1000); }},
    {"caught", [](const Step &) { SAY("caught %d", caught); }},
    {"fork", fork_child},
    {"join", [](const Step &) { std::exit(0); }},
    // Takes the remaining steps in a new image.
    {"exec", [](const Step &) { OK(execv("/proc/self/exe", next_step - 1)); }},
    // scribble:NAME:SEED
    {"scribble", scribble},
    // Endings.
    {"raise", [](const Step &s) { std::raise(static_cast<int>(s.a())); }},
    {"abort", [](const Step &) { std::abort(); }},
    {"segfault", [](const Step &) { *static_cast<volatile int *>(mmap(nullptr, 1, 0, MAP_PRIVATE | MAP_ANON, -1, 0)) = 1; }},
    {"_exit", [](const Step &s) { _exit(static_cast<int>(s.a())); }},
    {"exit", [](const Step &s) { std::exit(static_cast<int>(s.a())); }},
};
// clang-format on
}  // namespace

int main(int, char **argv) {
    for (next_step = argv + 1; *next_step != nullptr;) {
        std::istringstream text(*next_step++);
        Step step;
        for (std::string *part : {&step.word, &step.first, &step.second}) std::getline(text, *part, ':');
        EXPECT(steps.count(step.word) == 1);
        steps.at(step.word)(step);
    }
    SAY("done");
}
