.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
.set TILE, 4
BASE = (TILE << 2) + max(1, 3) * alignto(5, 8)
.macro store at:req, from=1, rest:vararg
  .if \at % 2 == 0
    ds_write_b32 v0, v[\from] offset:\at*TILE \rest
  .elseif \at > 100
    .error "too far"
  .else
    .exitm
  .endif
L\@\():
.endm
.altmacro
.macro load n
  .ifc n, 6
    ds_read_b32 v[2+\+], v0 offset:BASE
  .endif
.endm
kernel:
  v_lshlrev_b32 v0, 2, v0  // a comment
  .set i, 0
  .rept TILE
    store at=i
    .set i, i + 1
  .endr
  .irp op, s_barrier, v_nop
    \op
  .endr
  .irpc digit, 012
    s_waitcnt lgkmcnt(\digit)
  .endr
  load %2*3
  .purgem load
  .ifndef MISSING
    s_branch 1f
  .endif
  .long 0xbf800000
1: /* the end */
  s_endpgm
.amdhsa_kernel kernel
.amdhsa_group_segment_fixed_size 1024
.end_amdhsa_kernel
