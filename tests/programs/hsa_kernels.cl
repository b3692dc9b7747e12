// Kernels for the plain HSA programs, with workgroups of 64. They need no device library.
kernel void empty(void) {}

kernel void increment(global uint *data, uint count) {
    const uint i = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
    if (i < count) data[i] += 1;
}

// Each sleep is about 64 cycles, or 30 ns.
kernel void spin_for(ulong ns) {
    for (ulong slept = 0; slept < ns; slept += 30) __builtin_amdgcn_s_sleep(1);
}
