//! What shows of the instructions that ran: their sites, and the log.

use super::*;

#[test]
fn a_checkable_instruction_has_a_site_exactly_if_a_lane_ran_it() {
    let code = "s_getpc_b64 s[2:3] | s_add_u32 s2, s2, f@rel32@lo+4 | \
                s_addc_u32 s3, s3, f@rel32@hi+12 | s_swappc_b64 s[30:31], s[2:3] | \
                v_mov_b64 v[2:3], 0 | flat_load_dword v4, v[2:3] | s_mov_b64 exec, 0 | \
                ds_write_b32 v0, v0 | flat_load_dword v5, v[2:3] | s_branch end | \
                another_kernel: s_barrier | s_endpgm | f: ds_read_b32 v1, v0 | \
                s_setpc_b64 s[30:31] | end: s_barrier";
    let kernel = load(&text("gfx942", code), 64).unwrap();
    let checkable = kernel.header(&Run::default().schedule).checkable.unwrap();
    assert!(checkable.iter().all(|it| it.line == it.instruction + 3));
    let checkable: Vec<_> = checkable.iter().map(|it| it.instruction).collect();
    assert_eq!(checkable, [5, 7, 8, 12, 14]);
    let sites = Trace::of(&kernel, &Run::default()).group.sites;
    let sites: Vec<_> = sites.iter().map(|site| site.instruction.unwrap()).collect();
    let reached: Vec<_> = checkable.into_iter().filter(|id| sites.contains(id)).collect();
    assert_eq!(reached, [5, 12, 14]);
}

#[test]
fn the_log_shows_what_each_instruction_wrote() {
    let code = "s_add_u32 s2, -1, 3 | v_add_u32 v1, s2, v0 | v_cmpx_gt_u32 vcc, 3, v1 | \
                v_mov_b32 v2, v9";
    let kernel = load(&text("gfx942", code), 2).unwrap();
    let mut log = Vec::new();
    kernel.run_group_with_log(0, &Run::default(), &mut trace_device::Discard, &mut log).unwrap();
    assert_eq!(
        String::from_utf8(log).unwrap().lines().collect::<Vec<_>>(),
        [
            "agent 0  line 3  lanes 0x3  s_add_u32 s2, -1, 3  ->  s2 = 0x2, scc = 0x1",
            "agent 0  line 4  lanes 0x3  v_add_u32 v1, s2, v0  ->  v1 = [0x2 0x3]",
            "agent 0  line 5  lanes 0x3  v_cmpx_gt_u32 vcc, 3, v1  ->  \
             vcc_lo = 0x1, vcc_hi = 0x0, exec_lo = 0x1, exec_hi = 0x0",
            "agent 0  line 6  lanes 0x1  v_mov_b32 v2, v9  ->  v2 = ?",
            "agent 0  line 7  lanes 0x1  s_endpgm",
        ]
    );
}
