"""Says what each mnemonic is: its family, its operation, its types and its traits.

The patterns here are read only when the table is written. Review the table's diff after a change.
"""

import re

# Spellings that the assembler accepts and the disassembler never prints.
ALIASES = {
    "v_accvgpr_read": "v_accvgpr_read_b32",
    "v_accvgpr_write": "v_accvgpr_write_b32",
    "v_mul_lo_i32": "v_mul_lo_u32",
    "s_singleuse_vdst": "s_nop",
    "s_cmp_ne_i32": "s_cmp_lg_i32",
    "s_cmp_ne_u32": "s_cmp_lg_u32",
    "global_load_tr_b64": "global_load_tr8_b64",
    "ds_load_tr_b128": "ds_load_tr16_b128",
    "ds_load_tr_b64": "ds_load_tr8_b64",
    **{
        f"v_mfma_f32_{shape}{spelling}": f"v_mfma_f32_{shape}_bf16"
        for shape in ("16x16x16", "32x32x8")
        for spelling in ("bf16", "_bf16_1k")
    },
}

# The generations spell one operation differently. The simulator knows it by its gfx9 name.
RENAMES = [
    ("^v_dual_", "v_"),
    ("_(nc|num)_", "_"),
    ("add_co_ci_", "addc_co_"),
    ("sub_co_ci_", "subb_co_"),
    ("subrev_co_ci_", "subbrev_co_"),
    ("_not1_", "n2_"),
    ("_not0_", "n1_"),
    ("^ds_load", "ds_read"),
    ("^ds_storexchg", "ds_wrxchg"),
    ("^ds_store", "ds_write"),
    ("_2addr_stride64", "2st64"),
    ("_2addr", "2"),
    ("^(s_.*)_co_", r"\1_"),
    ("^s_(get|set|swap)_pc_i64", r"s_\1pc_b64"),
    ("^s_call_i64", "s_call_b64"),
    ("^s_waitcnt_depctr", "s_wait_alu"),
    ("^v_bitop2", "v_bitop3"),
    ("^cluster_load", "global_load"),
    ("_load_monitor", "_load"),
]

# The first pattern that matches the whole operation gives its family.
FAMILIES = [
    (
        "unsupported",
        r"t?buffer_.*format.*|image_.*|v_interp.*|v_illegal|v_swaprel.*|.*movrelsd_2.*"
        r"|ds_(gws|bvh|ordered|append|consume|condxchg|wrxchg2|bpermute_fi).*|.*_(src2|gs_reg).*"
        r"|.*_(load|store)_block|.*_ordered_add.*|global_.*addtid.*|buffer_store_lds_dword"
        r"|s_(rfe|scratch|subvector|cbranch_(cdbg|[gi]_fork|join)|alloc_vgpr|dcache_discard).*"
        r"|s_(endpgm_.*|code_end|sendmsghalt|setkill|wait_event)|tensor_(save|stop)",
    ),
    (
        "no-effect",
        r"[sv]_nop|ds_nop|v_(pipeflush|clrexcp)|.*prefetch.*|s_(setprio|ttracedata|atc_probe).*"
        r"|s_(delay_alu|clause|version|sendmsg|wakeup|wakeup_barrier|(inc|dec)perflevel)"
        r"|s_(denorm_mode|round_mode|icache_inv|gl1_inv|dcache_.*)"
        r"|s_wait(cnt)?_(exp|sample|bvh|x)cnt",
    ),
    ("sleep", r"s_(monitor_)?sleep.*"),
    ("wait", r"s_wait.*"),
    ("barrier", r"s_barrier.*"),
    ("control", r"s_(endpgm|trap|sethalt|c?branch.*|(get|set|swap)pc_b64|call_b64|add_pc_i64)"),
    ("mode", r"s_(setreg.*|getreg_b32|set_vgpr_msb|setvskip)"),
    ("scalar-load", r"s_(buffer_)?load_.*"),
    ("scalar-write", r"s_(buffer_)?(store|atomic)_.*"),
    ("clock", r"s_mem(real)?time"),
    ("query", r"s_(get_.*|sendmsg_rtn.*)"),
    ("compare", r"v_cmpx?_.*|s_cmp_.*_f(16|32)"),
    ("scalar-float", r"s_.*_f(16|32)(_.*)?"),
    ("scalar", r"s_.*"),
    ("lanes", r"v_(read(first)?lane|writelane|permlane).*|ds_(swizzle|b?permute)_b32"),
    ("matrix", r"v_(mfma|smfmac|wmma|swmmac)_(?!ld).*"),
    ("vector", r"v_.*"),
    ("lds-barrier", r"ds_atomic_.*barrier.*"),
    ("lds", r"ds_.*"),
    ("tensor", r"tensor_.*"),
    ("copy", r"global_.*_async_.*"),
    ("cache", r"(buffer|global)_(gl[01]_inv|inv|wb).*"),
    ("memory", r"(global|flat|scratch|buffer)_.*"),
]

TRAITS = {
    "packed": r".*_(pk|pack).*",
    "carry": r"v_(.*_co_.*|div_scale.*|mad_[iu]64_[iu]32)",
    "transcendental": r"v_(exp|log|rcp|rsq|sqrt|sin|cos|tanh)_.*",
    "dot": r"v_dot.*",
    "move": r"[sv]_mov_b.*|v_read(first)?lane_b32",
    "select": r"v_cndmask_.*",
    "sparse": r"v_(smfmac|swmmac)_.*",
    "dgemm": r"v_mfma_f64.*",
    "sgemm": r"v_(mfma|wmma)_f32_[\dx]+(_\d+b)?_?f32",
    "mixed-formats": r"v_.*_(f8f6f4|32x16x128_f4)",
    "narrow-floats": r"v_(wmma|swmmac)_.*_(fp8|bf8)",
    "bytes": r"v_(wmma|swmmac)_.*_iu[48]",
}


def describe(mnemonic: str) -> list[str]:
    operation = ALIASES.get(mnemonic, mnemonic)
    for pattern, replacement in RENAMES:
        operation = re.sub(pattern, replacement, operation)
    family = next(name for name, pattern in FAMILIES if re.fullmatch(pattern, operation))
    sized = (re.fullmatch(r"(?:[buif]|bf)(\d+)", it) for it in operation.split("_"))
    types = [it[0] for it in sized if it and 1 <= int(it[1]) <= 64] or ["b32"]
    traits = [name for name, pattern in TRAITS.items() if re.fullmatch(pattern, operation)]
    if re.fullmatch("v_mad_nc_[iu]64_[iu]32", mnemonic):
        traits.remove("carry")
    return [mnemonic, family, operation, types[0], types[-1], " ".join(traits)]
