// Kernels for the plain HSA programs, with workgroups of 64. They need no device library.
kernel void empty(void) {}

kernel void increment(global uint *data, uint count) {
    const uint i = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
    if (i < count) data[i] += 1;
}

kernel void spin_for(ulong ns) {
    const ulong start = __builtin_readsteadycounter();
    while ((__builtin_readsteadycounter() - start) * 10 < ns) __builtin_amdgcn_s_sleep(1);
}
