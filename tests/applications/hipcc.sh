#!/bin/sh
# As much of hipcc as CuPy uses: it asks which folders are searched for headers.
exec "$ROCM_PATH/bin/amdclang" --offload-arch=gfx942 -nogpulib -nogpuinc -isystem "$ROCM_PATH/include" "$@"
