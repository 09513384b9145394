//! Runs one instruction on given registers and shared memory, and makes the matrices for it.

use std::fmt::Write;

use trace_device::float::{self, Rounded, Rounding};
use trace_device::run::RunOptions;
use trace_device::{DeviceMemory, Discard, Launch, LaunchConfig, Taint};

pub const SHARED_BYTES: usize = 1 << 16;

/// By rows.
pub type Matrix = Vec<Vec<f64>>;

/// The bits of an element of this type.
pub fn bits(ty: &str) -> usize {
    match ty {
        "b1" => 1,
        "s4" | "u4" | "e2m1" => 4,
        "e3m2" | "e2m3" => 6,
        "s8" | "u8" | "e4m3" | "e5m2" => 8,
        "f16" | "bf16" => 16,
        "f64" => 64,
        _ => 32,
    }
}

pub fn encode(ty: &str, value: f64) -> u64 {
    match float::named(ty) {
        Some(format) => format.encode(Rounded::exact(value), Rounding::NearestEven),
        None => value as i64 as u64 & u64::MAX >> (64 - bits(ty)),
    }
}

/// Numbers that the type holds exactly, and whose sums every type of result does.
pub fn random(ty: &str, rows: usize, columns: usize, seed: u64) -> Matrix {
    let choices: &[f64] = match ty {
        "b1" => &[0.0, 1.0],
        "u4" => &[0.0, 1.0, 9.0, 15.0],
        "u8" => &[0.0, 3.0, 130.0, 255.0],
        "s4" | "s8" | "s32" => &[-8.0, -1.0, 0.0, 2.0, 7.0],
        _ => &[-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5],
    };
    let mut state = seed;
    let mut next = || {
        state = trace_device::mix(state, 1);
        choices[state as usize % choices.len()]
    };
    (0..rows).map(|_| (0..columns).map(|_| next()).collect()).collect()
}

/// `c` plus the product of `a` and the transpose of `b`, with `term` in place of multiplication.
pub fn combined(a: &Matrix, b: &Matrix, c: &Matrix, term: fn(f64, f64) -> f64) -> Matrix {
    let sum = |row: usize, column: usize| {
        c[row][column] + a[row].iter().zip(&b[column]).map(|(&a, &b)| term(a, b)).sum::<f64>()
    };
    (0..a.len()).map(|row| (0..b.len()).map(|column| sum(row, column)).collect()).collect()
}

pub fn product(a: &Matrix, b: &Matrix, c: &Matrix) -> Matrix {
    combined(a, b, c, |a, b| a * b)
}

pub fn scaled(matrix: &Matrix, factor: impl Fn(usize, usize) -> f64) -> Matrix {
    let row = |(row, values): (usize, &Vec<f64>)| {
        values.iter().enumerate().map(|(column, value)| value * factor(row, column)).collect()
    };
    matrix.iter().enumerate().map(row).collect()
}

/// A sparse matrix as it is meant, and the four bits of metadata for each chunk of each row.
pub fn densified(stored: &Matrix, element_bits: usize) -> (Matrix, Vec<Vec<u64>>) {
    let kept = match element_bits {
        32 => 1,
        4 => 4,
        _ => 2,
    };
    let mut dense = vec![vec![0.0; 2 * stored[0].len()]; stored.len()];
    let mut metadata = vec![Vec::new(); stored.len()];
    for (row, values) in stored.iter().enumerate() {
        for (chunk, values) in values.chunks(kept).enumerate() {
            let choice = trace_device::mix(row as u64, chunk as u64) as usize;
            let units = match kept {
                1 => [[0, 1], [2, 3]][choice % 2],
                _ => [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]][choice % 6],
            };
            metadata[row].push((units[0] | units[1] << 2) as u64);
            for (index, &value) in values.iter().enumerate() {
                let place = match kept {
                    1 => units[0] / 2,
                    2 => units[index],
                    _ => 2 * units[index / 2] + index % 2,
                };
                dense[row][2 * kept * chunk + place] = value;
            }
        }
    }
    (dense, metadata)
}

/// The first in the lowest bits.
pub fn packed(fields: impl IntoIterator<Item = u64>, bits: usize) -> u64 {
    (0..).step_by(bits).zip(fields).fold(0, |word, (shift, field)| word | field << shift)
}

/// One register of elements in slots of `slot` bits. Four bits lie in the middle of a byte.
pub fn register(ty: &str, slot: usize, values: &[f64]) -> u64 {
    let shift = if (bits(ty), slot) == (4, 8) { 2 } else { 0 };
    packed(values.iter().map(|&value| encode(ty, value) << shift), slot)
}

/// A lane's registers of a factor of 8 or 16 rows. A register holds a run of one row, four lanes
/// take runs side by side, and the next register lies 8 rows down if it can.
pub fn factor_registers(ty: &str, slot: usize, rows: &[Vec<f64>], lane: usize) -> Vec<u64> {
    let run = (32 / slot).max(1);
    let mut registers = Vec::new();
    for first in (0..rows[0].len()).step_by(4 * run) {
        for row in rows.iter().skip(lane / 4).step_by(8) {
            registers.push(register(ty, slot, &row[first + lane % 4 * run..][..run]));
        }
    }
    registers
}

/// Likewise of an accumulator, of which a lane holds pairs.
pub fn sum_registers(ty: &str, rows: &[Vec<f64>], lane: usize) -> Vec<u64> {
    let mut values = Vec::new();
    for first in (0..rows[0].len()).step_by(8) {
        for row in rows.iter().skip(lane / 4).step_by(8) {
            values.extend(&row[first + lane % 4 * 2..][..2]);
        }
    }
    values.chunks((32 / bits(ty)).max(1)).map(|run| register(ty, bits(ty), run)).collect()
}

/// A lane's metadata for 16 rows, if it is the one at `rank` among those that give any.
pub fn metadata_register(rows: &[Vec<u64>], slot: usize, lane: usize, rank: usize) -> u64 {
    let [upper, lower] = [&rows[lane / 4], &rows[lane / 4 + 8]];
    match slot {
        16.. => packed([upper, lower].iter().flat_map(|row| &row[4 * rank..][..4]).copied(), 4),
        _ => packed([upper, lower][rank % 2][rank / 2 * 8..][..8].iter().copied(), 4),
    }
}

/// How a factor lies in shared memory.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// The bytes of the swizzle, or 16 for none.
    pub width: usize,
    /// It is MN-major.
    pub is_transposed: bool,
}

impl Tiling {
    pub const PLAIN: Self = Self { width: 16, is_transposed: false };

    /// Writes a factor from `start` on, as atoms of 8 lines of `width` bytes. Returns the address
    /// and the two offsets of its descriptor.
    pub fn place(
        self,
        shared: &mut [u8],
        start: usize,
        ty: &str,
        slot: usize,
        rows: &[Vec<f64>],
    ) -> u64 {
        let Self { width, is_transposed } = self;
        let columns = (0..rows[0].len()).map(|k| rows.iter().map(|row| row[k]).collect());
        let lines: Matrix = if is_transposed { columns.collect() } else { rows.into() };
        let along = 8 * width;
        let down = along * (lines[0].len() * slot / 8).div_ceil(width);
        for (line, values) in lines.iter().enumerate() {
            for (chunk, values) in values.chunks(128 / slot).enumerate() {
                let byte = 16 * chunk;
                let plain = start
                    + line / 8 * down
                    + byte / width * along
                    + line % 8 * width
                    + byte % width;
                let swizzled = plain ^ (plain / 128 * 16 % width);
                let fields = (0..).step_by(bits(ty)).zip(values);
                let word =
                    fields.fold(0, |word, (at, &it)| word | u128::from(encode(ty, it)) << at);
                shared[swizzled..][..16].copy_from_slice(&word.to_le_bytes());
            }
        }
        let [leading, stride] =
            if is_transposed && width == 16 { [down, along] } else { [along, down] };
        packed([start, leading, stride].map(|bytes| bytes as u64 / 16), 16)
    }
}

/// `{i3, i4, ..}`.
pub fn list(name: char, first: usize, count: usize) -> String {
    let names: Vec<_> = (first..first + count).map(|index| format!("{name}{index}")).collect();
    format!("{{{}}}", names.join(", "))
}

/// One cluster.
pub struct Run {
    /// Shared memory from address 0, for each CTA.
    pub shared: Vec<Vec<u8>>,
    /// The registers `i0` and so on, for each thread of the cluster.
    pub inputs: Vec<Vec<u64>>,
    /// The registers `o0` and so on, as each thread must leave them.
    pub expected: Vec<Vec<u64>>,
    pub register_bits: usize,
}

impl Run {
    pub fn new(inputs: Vec<Vec<u64>>, expected: Vec<Vec<u64>>) -> Self {
        Self { shared: vec![vec![0; 16]], inputs, expected, register_bits: 32 }
    }

    pub fn text(&self, code: &str) -> String {
        let bits = self.register_bits;
        let [inputs, outputs] = [self.inputs[0].len(), self.expected[0].len()];
        let bytes = self.shared[0].len();
        let mut text = format!(
            ".version 8.8\n.target sm_100a\n.address_size 64
            .extern .shared .align 1024 .b8 tile[];
            .visible .entry test(.param .u64 the_in, .param .u64 the_out, .param .u64 the_image) {{
            .reg .pred p, leader; .reg .b32 t, n, rank, base, to, a, x<4>;
            .reg .b64 in, out, image, d;
            .reg .b{bits} i<{}>, o<{outputs}>; mov.u32 base, tile;
            mov.u32 t, %tid.x; mov.u32 n, %ntid.x; mov.u32 rank, %cluster_ctarank;
            ld.param.u64 in, [the_in]; ld.param.u64 out, [the_out]; ld.param.u64 image, [the_image];
            mad.wide.u32 image, rank, {bytes}, image; mul.lo.u32 a, t, 16;
            copy: setp.ge.u32 p, a, {bytes}; @p bra copied; cvt.u64.u32 d, a; add.u64 d, d, image;
            ld.global.v4.b32 {{x0, x1, x2, x3}}, [d]; add.u32 to, base, a;
            st.shared.v4.b32 [to], {{x0, x1, x2, x3}}; mad.lo.u32 a, n, 16, a; bra copy;
            copied: fence.proxy.async; barrier.cluster.arrive; barrier.cluster.wait;
            mad.lo.u32 a, rank, n, t; setp.eq.u32 leader, a, 0;
            mad.wide.u32 in, a, {}, in; mad.wide.u32 out, a, {}, out;\n",
            inputs + 1,
            8 * inputs,
            8 * outputs
        );
        (0..inputs).for_each(|at| _ = writeln!(text, "ld.global.b{bits} i{at}, [in+{}];", 8 * at));
        text += &format!("{code};\n");
        (0..outputs)
            .for_each(|at| _ = writeln!(text, "st.global.b{bits} [out+{}], o{at};", 8 * at));
        text + "}"
    }

    /// Runs `code`, and expects what `expected` has.
    #[track_caller]
    pub fn check(&self, code: &str) {
        let found = self.results(code);
        let count = self.expected[0].len();
        for (index, (found, expected)) in found.iter().zip(self.expected.concat()).enumerate() {
            let (thread, register) = (index / count, index % count);
            assert!(
                *found == expected,
                "o{register} of thread {thread} is {found:#x}, not {expected:#x}: {code}"
            );
        }
    }

    /// The three buffers, as they start.
    pub fn buffers(&self) -> [Vec<u8>; 3] {
        let bytes = self.inputs.concat().into_iter().flat_map(u64::to_le_bytes).collect();
        [bytes, vec![0; 8 * self.expected.concat().len()], self.shared.concat()]
    }

    /// The outputs of all threads after `code`. In it, `leader` holds in the cluster's first
    /// thread, `t` is a thread's number in its CTA, `base` and `image` are the addresses of the
    /// CTA's bytes in shared and in global memory, and `a` and `d` are free.
    #[track_caller]
    pub fn results(&self, code: &str) -> Vec<u64> {
        let memory = &mut DeviceMemory::lasting();
        let module = trace_sim_ptx::load_module(&self.text(code), "test.ptx".as_ref(), memory);
        let kernel = module.unwrap().kernels.remove(0);
        let addresses = self.buffers().map(|data| {
            let address = memory.allocate_buffer("data", data.len() as u64).unwrap();
            memory.store(address, &data, Taint::KNOWN);
            address
        });
        let ctas = self.shared.len() as u32;
        let mut config = LaunchConfig::new([ctas, 1, 1], [self.inputs.len() as u32 / ctas, 1, 1])
            .with_arguments(&*kernel, &addresses.map(u64::to_le_bytes));
        config.cluster = config.grid;
        config.shared_bytes = SHARED_BYTES as u32;
        let launch = Launch::new(kernel, config, memory).unwrap();
        launch.run_group(0, &RunOptions::default(), memory, &mut Discard).unwrap();
        let outputs = (addresses[1]..).step_by(8).take(self.expected.concat().len());
        let (values, taints): (_, Vec<_>) = outputs.map(|at| memory.read_number(at, 8)).unzip();
        assert!(taints.iter().all(|it| it.is_known()), "a result is unknown: {code}");
        values
    }
}
