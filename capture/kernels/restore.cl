// Puts back those 16-byte words of `live` that differ from `saved`, and marks the 4 KiB pages that had any.
// A workgroup of 256 covers one page.
__attribute__((reqd_work_group_size(256, 1, 1))) kernel void rcap_restore(global ulong2 *live,
                                                                          global const ulong2 *saved,
                                                                          global uint *marks, uint words) {
    const uint page = __builtin_amdgcn_workgroup_id_x();
    const uint word = page * 256 + __builtin_amdgcn_workitem_id_x();
    if (word >= words) return;
    const ulong2 now = live[word];
    const ulong2 before = saved[word];
    if (now.x != before.x || now.y != before.y) {
        live[word] = before;
        marks[page] = 1;
    }
}
