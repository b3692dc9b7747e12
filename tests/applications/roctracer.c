// CuPy links to these two of libroctracer64, which Debian does not build. Only its profiler module calls them.
void roctracer_start(void) {}
void roctracer_stop(void) {}
