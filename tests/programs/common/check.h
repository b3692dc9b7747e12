// Checks and small helpers for the example programs.
#pragma once
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

[[noreturn]] inline void fail(const char *file, int line, const char *what, int status) {
    std::fprintf(stderr, "FAILED %s:%d: %s (%#x)\n", file, line, what, status);
    _exit(99);
}

// For HIP and HSA calls, which both return 0 for success.
#define OK(call)                                                                  \
    do {                                                                          \
        if (const int status_ = (call)) fail(__FILE__, __LINE__, #call, status_); \
    } while (false)
#define EXPECT(condition) OK(!(condition))

// Prints a line at once, so that a test can wait for it, and in one piece, so that no other thread's gets into it.
#define SAY(format, ...) (std::printf(format "\n" __VA_OPT__(, ) __VA_ARGS__), std::fflush(stdout))

struct Arguments {
    int count;
    char **words;

    const char *text(int index, const char *otherwise = "") const { return index < count ? words[index] : otherwise; }
    long number(int index, long otherwise) const { return index < count ? std::atol(words[index]) : otherwise; }
    bool is(int index, const char *word) const { return std::strcmp(text(index), word) == 0; }
};

// Returns when the test sends a line or closes standard input.
inline void wait_for_test() {
    for (char byte = 0; byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1;) {
    }
}
