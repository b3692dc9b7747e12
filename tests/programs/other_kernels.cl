// Laid out like hsa_kernels.cl under other names, so that after a reload these kernels get the same addresses.
kernel void blank(void) {}

kernel void decrement(global uint *data, uint count) {
    const uint i = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
    if (i < count) data[i] -= 1;
}

kernel void idle_for(ulong ns) {
    for (ulong slept = 0; slept < ns; slept += 30) __builtin_amdgcn_s_sleep(1);
}
