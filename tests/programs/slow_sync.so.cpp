// An fsync that names its file, and lasts until the working folder has a file called "synced".
#include <unistd.h>

#include <filesystem>
#include <string>

#include "common/check.h"

extern "C" int fsync(int descriptor) {
    SAY("syncing %s", std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor)).c_str());
    while (access("synced", F_OK) != 0) usleep(1000);
    return 0;
}
