// crowd COUNT [STOP [FREE]]: forks COUNT children that each set one roctx mark, and uses no GPU. With STOP set to 1,
// its parent is stopped meanwhile. With FREE, each child has only that many descriptors left.
#include <roctracer/roctx.h>
#include <sys/wait.h>

#include <csignal>

#include "common/check.h"

namespace {
void wait_for_children() {
    for (int status = 0; wait(&status) > 0;) EXPECT(status == 0);
}

void leave_descriptors(long count) {
    int last = -1;
    for (int next = 0; next >= 0; next = dup(STDOUT_FILENO)) last = next;
    for (; count > 0 && last > STDERR_FILENO; count--) close(last--);
}
}  // namespace

int main(int argc, char **argv) {
    const Arguments arguments{argc, argv};
    const bool stops_parent = arguments.number(2, 0) == 1;
    if (stops_parent) kill(getppid(), SIGSTOP);
    for (long n = 1; n <= arguments.number(1, 1); n++) {
        if (fork() == 0) {
            if (argc > 3) leave_descriptors(arguments.number(3, 0));
            roctxMarkA("child");
            _exit(0);
        }
        if (n % 50 == 0) wait_for_children();
    }
    wait_for_children();
    if (stops_parent) kill(getppid(), SIGCONT);
    SAY("done");
}
