//! MFMA and WMMA: a product of unknown matrices makes its whole destination unknown, and no more.

use crate::harness::{GFX90A, GFX942, GFX950, GFX1100, GFX1201, registers};

#[test]
fn a_product_writes_exactly_its_destination() {
    // The registers of the result, and those of A and B.
    for (target, product, result, operands) in [
        (GFX90A, "v_mfma_f32_32x32x8f16", 16, 2),
        (GFX942, "v_mfma_f32_16x16x16_f16", 4, 2),
        (GFX942, "v_mfma_f32_32x32x2_f32", 16, 1),
        (GFX942, "v_mfma_i32_16x16x32_i8", 4, 2),
        (GFX942, "v_mfma_f64_16x16x4_f64", 8, 2),
        (GFX950, "v_mfma_f32_16x16x32_bf16", 4, 4),
        (GFX1100, "v_wmma_f32_16x16x16_f16", 8, 8),
        (GFX1100.wave64(), "v_wmma_i32_16x16x16_iu8", 4, 4),
        (GFX1201, "v_wmma_f32_16x16x16_bf16", 8, 4),
        (GFX1201, "v_wmma_f16_16x16x16_f16", 4, 4),
    ] {
        let ones: String = (31..=32 + result).map(|n| format!("v_mov_b32 v{n}, 1\n")).collect();
        let load = format!("global_load_{} v8, v1, s[6:7]", target.spell("dword", "b32"));
        let sum = registers(32, result);
        let unknown = registers(8, operands);
        let wait = target.wait();
        let code = format!("{ones} {load} | {wait} | {product} {sum}, {unknown}, {unknown}, {sum}");
        target.expect_unknown("v32", &code);
        target.expect_unknown(&format!("v{}", 31 + result), &code);
        target.expect_in("v31", &code, |_| 1);
        target.expect_in(&format!("v{}", 32 + result), &code, |_| 1);
        assert!(target.run(&code).accesses(0, product).is_empty());
    }
}

#[test]
fn accumulation_registers_are_a_file_of_their_own() {
    for product in [
        "v_mfma_f32_16x16x16_f16 a[0:3], v[8:9], v[8:9], 0",
        "v_smfmac_f32_16x16x32_f16 a[0:3], v[8:9], v[8:11], v12",
    ] {
        let code = format!(
            "v_accvgpr_write_b32 a1, 1 | global_load_dwordx4 v[8:11], v1, s[6:7]
            s_waitcnt vmcnt(0) | {product} | v_accvgpr_read_b32 v2, a1"
        );
        GFX942.expect_unknown("v2", &code);
        GFX942.expect_in("v1", &code, |lane| 4 * lane);
    }
}

#[test]
fn a_product_must_wait_for_its_operands() {
    let mfma = "ds_read_b32 v11, v1 | v_mfma_f32_16x16x16_f16 a[0:3], v[8:9], v[10:11], 0";
    assert_eq!(GFX942.run(mfma).hazards(), ["v11"]);
    let wmma =
        "ds_load_b32 v23, v1 | v_wmma_f32_16x16x16_f16 v[32:39], v[8:15], v[16:23], v[32:39]";
    assert_eq!(GFX1100.run(wmma).hazards(), ["v23"]);
}
