// The GPU's constant clock. __builtin_readsteadycounter crashes the compiler in OpenCL, where its type has 128 bits.
static ulong now(void) {
#if defined(__GFX9__) || defined(__GFX10__)
    return __builtin_amdgcn_s_memrealtime();
#else
    return __builtin_amdgcn_s_sendmsg_rtnl(0x83);  // MSG_RTN_GET_REALTIME
#endif
}

// The kernel of `rcap doctor`, for workgroups of 64. It lasts `ticks` of the constant clock, then has each work-item
// write a number that the host can check.
kernel void rcap_self_test(global uint *answers, ulong ticks) {
    const ulong start = now();
    // The limit ends it after a few seconds even if the clock stands still.
    for (uint naps = 0; naps < (1U << 20) && now() - start < ticks; naps++) __builtin_amdgcn_s_sleep(127);
    const uint item = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
    answers[item] = item * item + 1;
}
