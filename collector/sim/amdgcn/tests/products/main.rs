//! Holds every matrix instruction of the opcode tables to a plain product. The simulator finds a
//! lane for each element, and this finds an element for each lane.

mod harness;
mod narrow;
mod services;

use harness::{Registers, Target, run};
use trace_device::float::{self, Rounded, Rounding};

const GFX90A: Target = Target { name: "gfx90a", lanes: 64 };
const GFX942: Target = Target { name: "gfx942", lanes: 64 };
const GFX950: Target = Target { name: "gfx950", lanes: 64 };
const GFX1100: Target = Target { name: "gfx1100", lanes: 32 };
const GFX1200: Target = Target { name: "gfx1200", lanes: 32 };
const GFX1250: Target = Target { name: "gfx1250", lanes: 32 };

/// The first registers of D, A, B, C and the two sets of scales. Positions lie in `v4`.
const FIRST: [usize; 6] = [96, 8, 32, 64, 4, 6];
const MIXED: [&str; 5] = ["e4m3", "e5m2", "e2m3", "e3m2", "e2m1"];

/// One instruction, with what its modifiers are meant to do.
#[derive(Clone, Debug)]
struct Case {
    target: Target,
    mnemonic: &'static str,
    /// The registers of each operand.
    counts: Vec<usize>,
    /// Of D, A, B and C.
    types: [&'static str; 4],
    side: usize,
    depth: usize,
    modifiers: String,
    /// The set of positions, the half of D or the byte of the scales.
    key: usize,
    /// The block whose A a block takes, and the lane whose B a lane takes.
    block_of_a: fn(usize) -> usize,
    lane_of_b: fn(usize) -> usize,
    signs: [f64; 2],
}

/// Every matrix instruction that the tables give `target`.
fn cases(target: Target) -> Vec<Case> {
    let table = match target.generation() {
        9 => include_str!("../../tables/gfx9.tsv"),
        11 => include_str!("../../tables/gfx11.tsv"),
        _ => include_str!("../../tables/gfx12.tsv"),
    };
    let case = |row: &'static str| {
        let [sets, _, _, mnemonic, operands, ..] = Vec::from_iter(row.split('\t'))[..] else {
            return None;
        };
        let has_it = sets == "*" || sets.split(',').any(|set| set == &target.name[3..]);
        let is_product = mnemonic.contains("mfma") || mnemonic.contains("wmma");
        // It is only the first half of a scaled product's encoding.
        let is_product = is_product && mnemonic != "v_mfma_ld_scale_b32";
        (has_it && is_product).then(|| Case::new(target, mnemonic, operands))
    };
    table.lines().filter_map(case).collect()
}

fn bits(ty: &str) -> usize {
    match ty {
        "e2m1" | "u4" | "i4" => 4,
        "e2m3" | "e3m2" => 6,
        _ if ty.starts_with('e') => 8,
        _ => ty.trim_start_matches(char::is_alphabetic).parse().unwrap(),
    }
}

fn encode(ty: &str, value: f64) -> u64 {
    match float::named(ty) {
        Some(format) => format.encode(Rounded::exact(value), Rounding::NearestEven),
        None => value as i64 as u64 & u64::MAX >> (64 - bits(ty)),
    }
}

fn choose<T: Copy>(choices: &[T], seeds: [usize; 4]) -> T {
    let hash = seeds.iter().fold(1, |hash, &seed| trace_device::mix(hash, seed as u64));
    choices[(hash >> 8) as usize % choices.len()]
}

impl Case {
    fn new(target: Target, mnemonic: &'static str, operands: &str) -> Self {
        let count = |operand: &str| {
            let counts = operand.split([':', '+']).nth(1).unwrap();
            let mut counts = counts.split('/').map(|count| count.parse().unwrap());
            if target.lanes == 64 { counts.next_back() } else { counts.next() }.unwrap()
        };
        let words = Vec::from_iter(mnemonic.split('_'));
        let at = words.iter().position(|word| word.matches('x').count() == 2).unwrap();
        let sizes = Vec::from_iter(words[at].split('x'));
        let joined = sizes[2].trim_start_matches(char::is_numeric);
        let mut factors = vec![joined];
        factors.extend(&words[at + 1..]);
        factors.retain(|word| word.starts_with(char::is_alphabetic));
        let (result, sum) = match words[at - 1] {
            "bf16f32" => ("bf16", "f32"),
            both => (both, both),
        };
        let types = [result, factors[0], factors[factors.len() - 1], sum].map(|ty| match ty {
            "fp8" if target.name == "gfx942" => "e4m3fnuz",
            "bf8" if target.name == "gfx942" => "e5m2fnuz",
            "fp8" | "f8f6f4" => "e4m3",
            "bf8" => "e5m2",
            "f4" => "e2m1",
            "xf32" => "tf32",
            "iu8" => "u8",
            "iu4" => "u4",
            _ => ty,
        });
        Self {
            target,
            mnemonic,
            counts: operands.split(' ').map(count).collect(),
            types,
            side: sizes[1].parse().unwrap(),
            depth: sizes[2].trim_end_matches(joined).parse().unwrap(),
            modifiers: String::new(),
            key: 0,
            block_of_a: |block| block,
            lane_of_b: |lane| lane,
            signs: [1.0; 2],
        }
    }

    fn named(target: Target, name: &str, modifiers: &str) -> Self {
        let case = cases(target).into_iter().find(|case| case.mnemonic == name).unwrap();
        Self { modifiers: modifiers.into(), ..case }
    }

    fn is_sparse(&self) -> bool {
        self.mnemonic.starts_with("v_s")
    }

    fn is_scaled(&self) -> bool {
        self.mnemonic.contains("scale")
    }

    fn is_mixed(&self) -> bool {
        self.mnemonic.ends_with("f4")
    }

    /// The elements that share a scale.
    fn scaled_elements(&self) -> usize {
        if self.mnemonic.contains("scale16") { 16 } else { 32 }
    }

    fn code(&self) -> String {
        let operand = |(index, count): (usize, &usize)| {
            let first = if self.is_sparse() && index == 3 { 4 } else { FIRST[index] };
            if *count == 1 {
                format!("v{first}")
            } else {
                format!("v[{first}:{}]", first + count - 1)
            }
        };
        let operands = Vec::from_iter(self.counts.iter().enumerate().map(operand));
        format!("{} {} {}", self.mnemonic, operands.join(", "), self.modifiers)
    }

    /// The bits from one item of D or C to the next.
    fn pitch(&self, operand: usize) -> usize {
        if self.target.generation() == 11 { 32 } else { bits(self.types[operand]) }
    }

    fn sums(&self) -> usize {
        32 * self.counts[0] / self.pitch(if self.is_sparse() { 3 } else { 0 })
    }

    fn blocks(&self) -> usize {
        let is_stacked = self.mnemonic.contains("32x16x");
        if is_stacked { 1 } else { self.sums() * self.target.lanes / self.side.pow(2) }
    }

    /// The block, row and column of an item of D or C.
    fn sum_at(&self, lane: usize, item: usize) -> [usize; 3] {
        let (column, part) = (lane % self.side, lane / self.side);
        let [block, row] = match (self.target.generation(), self.side, self.types[0]) {
            (11, ..) => [0, item * self.target.lanes / 16 + part],
            (12, ..) => [0, 8 * (part % 2) + 4 * (part / 2) + item % 8 + item / 8 * 16],
            (_, 4, "f64") => [part % 4, part / 4],
            (_, 4, _) => [part, item],
            (_, 16, "f64") => [0, 4 * item + part],
            (_, 16, _) => [item / 4, 4 * part + item % 4],
            _ => [item / 16, 8 * (item / 4 % 4) + 4 * part + item % 4],
        };
        [block, row, column]
    }

    /// The block and the row of A or column of B that a lane holds, and the depth of each item.
    fn factor_at(&self, operand: usize, lane: usize) -> (usize, usize, Vec<usize>) {
        let (row, block) = (lane % self.side, lane / self.side % self.blocks());
        let part = lane / self.side / self.blocks();
        let depth = if self.is_sparse() && operand == 1 { self.depth / 2 } else { self.depth };
        let bits = bits(self.types[operand]);
        let items = 32 * self.counts[operand] / bits;
        let is_wide = if self.is_newest() { self.counts[2] == 16 } else { items * bits > 128 };
        let is_halved = self.is_sparse() && is_wide && self.target.name != "gfx1200";
        let is_deepest = self.target.generation() == 12 && 4 * items == depth;
        let at = |item: usize| match self.target.generation() {
            11 => item,
            _ if is_halved => {
                depth / 2 * (2 * item / items) + items / 2 * part + item % (items / 2)
            }
            12 if self.is_mixed() && bits == 8 => 32 * (item / 16) + 16 * part + item % 16,
            12 if self.is_mixed() => 64 * (item / 32) + 32 * part + item % 32,
            12 if is_deepest => items * (part / 2 + part % 2 * 2) + item,
            9 if self.is_mixed() && bits == 8 => depth / 2 * (item / 16) + 16 * part + item % 16,
            _ => items * part + item,
        };
        (block, row, (0..items).map(at).filter(|&k| k < depth).collect())
    }

    /// An element of the stored A, of B or of C.
    fn value(&self, operand: usize, block: usize, row: usize, k: usize) -> f64 {
        let choices: &[f64] = match self.types[operand] {
            "u4" => &[0.0, 1.0, 9.0, 15.0],
            "u8" => &[0.0, 3.0, 130.0, 255.0],
            "i4" | "i8" | "i32" => &[-8.0, -1.0, 0.0, 2.0, 7.0],
            _ => &[-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5],
        };
        choose(choices, [operand, block, row, k])
    }

    /// Where an element of a sparse A lies among its four.
    fn position(row: usize, k: usize) -> usize {
        choose(&[[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]], [4, 0, row, k / 2])[k % 2]
    }

    fn exponent(&self, operand: usize, row: usize, k: usize) -> i32 {
        let block = k / self.scaled_elements();
        if self.is_scaled() { choose(&[-1, 0, 2], [5, operand, row, block]) } else { 0 }
    }

    fn registers(&self) -> Registers {
        let mut given = Registers::new(self.target);
        for (lane, operand) in (0..self.target.lanes).flat_map(|lane| [(lane, 1), (lane, 2)]) {
            let ty = self.types[operand];
            let (block, row, depths) = self.factor_at(operand, lane);
            for (item, &k) in depths.iter().enumerate() {
                let value = encode(ty, self.value(operand, block, row, k));
                given.set(lane, FIRST[operand], item, bits(ty), value);
                if self.mnemonic.contains("32x16x") && operand == 1 {
                    let lower = encode(ty, self.value(operand, block, row + 16, k));
                    given.set(lane, FIRST[operand] + 8, item, bits(ty), lower);
                }
                if self.is_sparse() && operand == 1 {
                    // On gfx1250 a lane has the positions of one half of a row.
                    let k = if self.is_newest() { lane / 16 * depths.len() + item } else { k };
                    let position = Self::position(row, k) as u64;
                    given.set(lane, 4, self.key * depths.len() + item, 2, position);
                }
            }
            if self.is_scaled() {
                self.give_scales(&mut given, operand, lane, row);
            }
            for item in 0..self.sums() {
                let [block, row, column] = self.sum_at(lane, item);
                let value = encode(self.types[3], self.value(3, block, row, column));
                let first = FIRST[if self.is_sparse() { 0 } else { 3 }];
                given.set(lane, first, item, self.pitch(3), value << self.shift());
            }
        }
        given
    }

    fn is_newest(&self) -> bool {
        self.target.name == "gfx1250"
    }

    fn give_scales(&self, given: &mut Registers, operand: usize, lane: usize, row: usize) {
        let (first, size) = (FIRST[3 + operand], self.scaled_elements());
        let byte = |k| match self.exponent(operand, row, k) {
            power if self.modifiers.contains("E4M3") => encode("e4m3", 2f64.powi(power)),
            power if self.modifiers.contains("E5M3") => (15 + power) as u64 * 8,
            power => (127 + power) as u64,
        };
        if !self.is_newest() {
            given.set(lane, first, self.key, 8, byte(32 * (lane / self.side)));
        } else if lane / 16 == self.key {
            (0..128 / size).for_each(|block| given.set(lane, first, block, 8, byte(block * size)));
        }
    }

    fn shift(&self) -> usize {
        if self.target.generation() == 11 { 16 * self.key } else { 0 }
    }

    /// An element of B, as it is once lanes have been exchanged.
    fn b(&self, block: usize, column: usize, k: usize) -> f64 {
        if self.target.generation() > 9 || !self.modifiers.contains("blgp") || self.is_mixed() {
            return self.value(2, block, column, k);
        }
        let items = self.depth * self.side * self.blocks() / 64;
        let lane = column + self.side * (block + self.blocks() * (k / items));
        let (block, column, depths) = self.factor_at(2, (self.lane_of_b)(lane));
        self.value(2, block, column, depths[k % items])
    }

    fn plain(&self, [block, row, column]: [usize; 3]) -> f64 {
        let term = |stored: usize| {
            let spread = stored / 2 * 4 + Self::position(row, stored);
            let k = if self.is_sparse() { spread } else { stored };
            let scale = 2f64.powi(self.exponent(1, row, k) + self.exponent(2, column, k));
            self.value(1, (self.block_of_a)(block), row, stored) * self.b(block, column, k) * scale
        };
        let stored = if self.is_sparse() { self.depth / 2 } else { self.depth };
        let product: f64 = (0..stored).map(term).sum();
        self.signs[0] * product + self.signs[1] * self.value(3, block, row, column)
    }

    fn check(&self) {
        let after = run(self.target, &self.code(), &self.registers());
        let after = after.unwrap_or_else(|| panic!("unknown: {:?}: {}", self.target, self.code()));
        let zero = encode(self.types[0], -0.0);
        let unsigned = |bits| if bits == zero { 0 } else { bits };
        for (lane, item) in
            (0..self.target.lanes * self.sums()).map(|it| (it / self.sums(), it % self.sums()))
        {
            let expected = encode(self.types[0], self.plain(self.sum_at(lane, item)));
            let got = after.get(lane, FIRST[0], item, self.pitch(0)) >> self.shift();
            assert_eq!(unsigned(got), unsigned(expected), "{:?}: {}", self.target, self.code());
        }
    }
}

#[test]
fn every_shape_and_type_gives_the_plain_product() {
    let wide = |target| Target { lanes: 64, ..target };
    for target in [GFX90A, GFX942, GFX950, GFX1100, wide(GFX1100), GFX1200, wide(GFX1200), GFX1250]
    {
        let all = cases(target);
        assert!(all.len() >= 6, "{target:?}");
        for case in all {
            case.check();
        }
    }
}

#[test]
fn modifiers_choose_each_pair_of_mixed_formats_and_the_bytes_of_the_scales() {
    for case in cases(GFX950).into_iter().filter(Case::is_mixed) {
        for (a, b) in (0..25).map(|both| (both / 5, both % 5)) {
            let mut case = Case { key: (a + b) % 4, ..case.clone() };
            for (operand, format) in [(1, a), (2, b)] {
                case.types[operand] = MIXED[format];
                case.counts[operand] = bits(MIXED[format]);
            }
            if case.is_scaled() {
                let [low, high] = [case.key % 2, case.key / 2];
                case.modifiers = format!("op_sel:[{low},{low},0] op_sel_hi:[{high},{high},0]");
            }
            case.modifiers += &format!(" cbsz:{a} blgp:{b}");
            case.check();
        }
    }
}

#[test]
fn modifiers_of_gfx1250_choose_each_pair_of_formats_and_the_scales() {
    let names = ["FP8", "BF8", "FP6", "BF6", "FP4"];
    for case in cases(GFX1250).into_iter().filter(|case| case.mnemonic.ends_with("f8f6f4")) {
        for formats in (0..25).map(|both| [both / 5, both % 5]) {
            let mut case = Case { key: (formats[0] + formats[1]) % 2, ..case.clone() };
            for (operand, letter, format) in [(1, 'a', formats[0]), (2, 'b', formats[1])] {
                case.types[operand] = MIXED[format];
                case.counts[operand] = 2 * bits(MIXED[format]);
                case.modifiers += &format!(" matrix_{letter}_fmt:MATRIX_FMT_{}", names[format]);
                if case.is_scaled() {
                    let scale = ["E8", "E5M3", "E4M3"][formats[0] % 3];
                    case.modifiers += &format!(
                        " matrix_{letter}_scale:MATRIX_SCALE_ROW{} \
                         matrix_{letter}_scale_fmt:MATRIX_SCALE_FMT_{scale}",
                        case.key
                    );
                }
            }
            case.check();
        }
    }
}

#[test]
fn modifiers_broadcast_blocks_and_lanes() {
    let case = |modifiers| Case::named(GFX942, "v_mfma_f32_16x16x4_4b_f16", modifiers);
    Case { block_of_a: |block| block | 1, ..case("cbsz:1 abid:1") }.check();
    Case { block_of_a: |_| 2, ..case("cbsz:2 abid:2") }.check();
    Case { lane_of_b: |lane| lane & 31, ..case("blgp:1") }.check();
    Case { lane_of_b: |lane| lane | 32, ..case("blgp:2") }.check();
    Case { lane_of_b: |lane| (lane + 16) & 63, ..case("blgp:3") }.check();
    Case { lane_of_b: |lane| lane & 15 | 16, ..case("blgp:5") }.check();
}

#[test]
fn modifiers_choose_signs_halves_and_positions() {
    let double = Case::named(GFX942, "v_mfma_f64_16x16x4_f64", "neg:[1,0,1]");
    Case { signs: [-1.0; 2], ..double }.check();
    for target in [GFX1100, GFX1200] {
        let bytes = Case::named(target, "v_wmma_i32_16x16x16_iu8", "neg_lo:[1,0,0]");
        Case { types: ["i32", "i8", "u8", "i32"], ..bytes }.check();
        let nibbles = Case::named(target, "v_wmma_i32_16x16x16_iu4", "neg_lo:[1,1,0] clamp");
        Case { types: ["i32", "i4", "i4", "i32"], ..nibbles }.check();
    }
    Case { key: 1, ..Case::named(GFX1100, "v_wmma_f16_16x16x16_f16", "op_sel:[0,0,1]") }.check();
    Case { key: 3, ..Case::named(GFX942, "v_smfmac_f32_16x16x32_f16", "abid:3") }.check();
    Case { key: 1, ..Case::named(GFX1200, "v_swmmac_f32_16x16x32_f16", "index_key:1") }.check();
}

#[test]
fn a_constant_is_added_to_every_element() {
    let code = "v_mfma_f32_16x16x16_f16 v[96:99], v[8:9], v[32:33], 0.5";
    let after = run(GFX942, code, &Registers::new(GFX942)).unwrap();
    assert!((0..256).all(|it| after.get(it / 4, 96, it % 4, 32) == encode("f32", 0.5)));
}

#[test]
fn products_in_a_row_are_still_computed_late_in_a_long_run() {
    let code = "s_mov_b32 s8, 60000\nidle:\ns_sub_u32 s8, s8, 1\ns_cbranch_scc0 idle
        v_mfma_f32_16x16x16_f16 v[96:99], v[8:9], v[32:33], 0.5
        v_mfma_f32_16x16x16_f16 v[100:103], v[8:9], v[32:33], 0.5";
    let after = run(GFX942, code, &Registers::new(GFX942)).unwrap();
    assert!((0..512).all(|it| after.get(it / 8, 96, it % 8, 32) == encode("f32", 0.5)));
}
