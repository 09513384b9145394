//! Builds recordings: a host and a firmware of our own that use tt-metal's messages.

use super::code::*;

#[derive(Clone, Copy)]
pub struct Chip {
    pub number: u32,
    pub message: u32,
    pub go: u32,
    /// The words of a launch message that hold the sizes of code, the buffers and the enables.
    pub fields: (Option<usize>, usize, usize),
    pub first_tile: (u32, u32),
    pub reset_pcs: [u32; 4],
    /// The offsets of a buffer's received and acked counters.
    pub counters: [u32; 2],
    pub packer: u32,
    pub fpu: u32,
    pub pack_address: u32,
    pub unpack_address: u32,
}

pub const WORMHOLE: Chip = Chip {
    number: 0,
    message: 0x20,
    go: 0x4A0,
    fields: (Some(18), 24, 28),
    first_tile: (18, 18),
    reset_pcs: [0xFFEF_0288, 0xFFEF_0278, 0xFFEF_027C, 0xFFEF_0280],
    counters: [0x10, 0x0C],
    packer: 0x78,
    fpu: 0x80,
    pack_address: 57,
    unpack_address: 64,
};

pub const BLACKHOLE: Chip = Chip {
    number: 1,
    message: 0x70,
    go: 0x4F0,
    fields: (Some(18), 24, 28),
    first_tile: (1, 2),
    reset_pcs: [0xFFB1_2238, 0xFFB1_2228, 0xFFB1_222C, 0xFFB1_2230],
    counters: [0x28, 0x20],
    packer: 0x08,
    fpu: 0x10,
    pack_address: 69,
    unpack_address: 76,
};

/// Stands for a DRAM tile where the number of a worker is expected.
pub const DRAM: u32 = 99;
/// Likewise, `AT + (x | y << 6)` stands for any position.
pub const AT: u32 = 1 << 12;
pub const SEMAPHORE: u32 = BASE;
/// Buffers 0 and 1 have two pages each.
pub const PAGE: u32 = 256;
/// There is room for four.
pub const ARGUMENTS: u32 = BASE - 16;
const BASE: u32 = 0x8000;
const TABLE: u32 = 32;
const KERNEL_BYTES: u32 = 0x3000;
const RESET: u32 = 0xFFB1_21B0;
const NOC: u32 = 0xFFB2_0000;

pub const READ: u32 = 0x10;
pub const WRITE: u32 = 0x92;
pub const ATOMIC_ADD: u32 = 0x91;
pub const INLINE: u32 = 0x08;
pub const MULTICAST: u32 = 0x20;
pub const OTHER_CHANNEL: u32 = 1 << 13;
pub const ATOMICS_DONE: u32 = NOC + 0x200;
pub const WRITES_ACKNOWLEDGED: u32 = NOC + 0x204;
pub const READS_DONE: u32 = NOC + 0x208;
pub const WRITES_SENT: u32 = NOC + 0x228;

pub fn page(buffer: u32, number: u32) -> u32 {
    0x40000 + PAGE * (2 * buffer + number % 2)
}

fn kernel(core: u32) -> u32 {
    BASE + 0x100 + core * KERNEL_BYTES
}

impl Chip {
    pub fn is_wormhole(&self) -> bool {
        self.number == 0
    }

    fn position(&self, tile: u32) -> u32 {
        match tile {
            DRAM => 0,
            AT.. => tile - AT,
            _ => (self.first_tile.0 + tile) | self.first_tile.1 << 6,
        }
    }

    pub fn received(&self, buffer: u32) -> u32 {
        0xFFB4_0000 + 0x1000 * buffer + self.counters[0]
    }

    pub fn acked(&self, buffer: u32) -> u32 {
        0xFFB4_0000 + 0x1000 * buffer + self.counters[1]
    }

    /// Sends a request. A multicast goes to `tile` and the next. A write moves a page, or a
    /// semaphore's word.
    pub fn send(&self, code: Code, control: u32, local: u32, tile: u32, remote: u32) -> Code {
        let length = match control & 1 {
            1 => 1 << 12 | 31 << 2,
            _ if remote == SEMAPHORE => 4,
            _ => PAGE,
        };
        self.send_with(code, [control, length, 1], local, tile, remote)
    }

    /// Sends a request with its control, length and data words as given.
    pub fn send_with(
        &self,
        code: Code,
        words: [u32; 3],
        local: u32,
        tile: u32,
        remote: u32,
    ) -> Code {
        let [control, length, value] = words;
        let (remote_field, local_field) = if control & 0xA == 2 { (0x0C, 0) } else { (0, 0x0C) };
        let place = self.position(tile)
            | if control & MULTICAST != 0 { self.position(tile + 1) << 12 } else { 0 };
        let (middle, data, send) =
            if self.is_wormhole() { (place << 4, 0x24, 0x28) } else { (0, 0x28, 0x40) };
        let fields = [
            (local_field, local),
            (remote_field, remote),
            (remote_field + 4, middle),
            (remote_field + 8, place),
        ];
        let fields =
            fields.into_iter().chain([(0x1C, control), (0x20, length), (data, value), (send, 1)]);
        // Reads have a command buffer of their own, so that a reader and a writer can share the
        // NoC.
        let buffer = if control == READ { 0x400 << self.number } else { 0 };
        fields.fold(code, |code, (offset, value)| code.store(NOC + buffer + offset, value))
    }

    /// The firmware of a core, which lies at `0x4000 + 0x400 * core`.
    fn firmware(&self, core: u32) -> Code {
        let start = 0x4000 + 0x400 * core;
        let flag = |core: u32| 0x1000 + 4 * core;
        if core > 0 {
            let from_iram = core == 1 && self.is_wormhole();
            let copy = |code: Code| {
                code.store(0xFFB1_1000, kernel(1) / 16).store(0xFFB1_1008, KERNEL_BYTES / 16)
            };
            let code = code()
                .wait_equal(flag(core), 1)
                .when(from_iram, |code| copy(code).store(0xFFB1_1010, 1));
            let code = code.call(if from_iram { 0xFFC0_0000 } else { kernel(core) });
            return code.load(TENSIX_SYNC).store(flag(core), 0).jump(start);
        }
        let boot = code().repeat(4, |code, other| {
            code.store(self.reset_pcs[other as usize], 0x4400 + 0x400 * other)
        });
        let boot = boot.store(0xFFE4_0000, 0xA310_0008).store(RESET, 0);
        let again = start + 4 * boot.0.len() as u32;
        (boot.store(self.go, 0).wait_equal(self.go, 0x8000_0000))
            .repeat(4, |code, other| code.store(flag(other + 1), 1))
            .call(kernel(0))
            .repeat(4, |code, other| code.wait_equal(flag(other + 1), 0))
            .repeat(2, |code, buffer| {
                code.store(self.received(buffer), 0).store(self.acked(buffer), 0)
            })
            .jump(again)
    }
}

/// The kernels of BRISC, NCRISC and TRISC0 to 2.
pub type Kernels = [Code; 5];

pub fn on_brisc(kernel: Code) -> Kernels {
    [kernel, code(), code(), code(), code()]
}

pub struct Host<'a> {
    chip: &'a Chip,
    pub bytes: Vec<u8>,
    /// Those of the launches to come.
    pub arguments: Vec<u32>,
}

impl<'a> Host<'a> {
    /// A host that has booted some tiles.
    pub fn new(chip: &'a Chip, tiles: u32) -> Self {
        let mut host = Self {
            chip,
            arguments: Vec::new(),
            bytes: [b"TTHOST\r\n".to_vec(), Code(vec![1, chip.number]).bytes()].concat(),
        };
        for tile in 0..tiles {
            (0..5).for_each(|core| host.write(tile, 0x4000 + 0x400 * core, &chip.firmware(core).0));
            host.write(tile, 0, &code().jump(0x4000).0);
            host.write(tile, chip.go, &[0x4000_0000]);
            host.write(tile, RESET, &[0x47000]);
            host.access(0, tile, chip.go, &[0]);
        }
        host
    }

    pub fn record(&mut self, kind: u32, address: u64, words: &[u32]) {
        let header = [kind, 4 * words.len() as u32, address as u32, (address >> 32) as u32];
        self.bytes.extend(Code([&header, words].concat()).bytes());
    }

    fn access(&mut self, kind: u32, tile: u32, address: u32, words: &[u32]) {
        let (size_bits, base_bits, setting_words) =
            if self.chip.is_wormhole() { (20, 16, 2) } else { (21, 43, 3) };
        let setting =
            u64::from(address >> size_bits) | u64::from(self.chip.position(tile)) << base_bits;
        self.record(
            1,
            0x1_1FC0_0000,
            &[setting as u32, (setting >> 32) as u32, 0][..setting_words],
        );
        self.record(kind, 1 << 32 | u64::from(address % (1 << size_bits)), words);
    }

    pub fn write(&mut self, tile: u32, address: u32, words: &[u32]) {
        self.access(1, tile, address, words);
    }

    /// Launches kernels on the first tiles, and waits for them.
    pub fn launch(mut self, tiles: &[Kernels]) -> Self {
        for (tile, kernels) in (0..).zip(tiles) {
            let mut message = [0; 36];
            let (sizes, buffers, enables) = self.chip.fields;
            let base = if self.arguments.is_empty() { BASE } else { ARGUMENTS };
            message[0] = base;
            message[4] = SEMAPHORE - base;
            message[6] = BASE + TABLE - base;
            for (address, value) in (ARGUMENTS..).step_by(4).zip(self.arguments.clone()) {
                self.write(tile, address, &[value]);
            }
            message[buffers] = 0b11;
            message[enables] = 0b11111;
            for (core, code) in kernels.iter().enumerate() {
                let code = code.clone().word(0x8067);
                message[13 + core] = kernel(core as u32) - base;
                sizes.iter().for_each(|sizes| message[sizes + core] = 4 * code.0.len() as u32);
                self.write(tile, kernel(core as u32), &code.0);
            }
            self.write(tile, SEMAPHORE, &[0]);
            self.write(
                tile,
                BASE + TABLE,
                [0, 1].map(|buffer| [page(buffer, 0), 2 * PAGE, 2, PAGE]).as_flattened(),
            );
            self.write(tile, self.chip.message, &message);
        }
        (0..tiles.len() as u32).for_each(|tile| self.write(tile, self.chip.go, &[0x8000_0000]));
        (0..tiles.len() as u32).for_each(|tile| self.access(0, tile, self.chip.go, &[0]));
        self
    }

    pub fn close(mut self) -> Vec<u8> {
        self.record(3, 0, &[]);
        self.bytes
    }
}
