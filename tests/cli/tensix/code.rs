//! A small assembler for straight-line kernels, so that the tests need no RISC-V compiler.

use crate::support::Scratch;

pub const BLOCK_SYNC: u32 = 2;
pub const BLOCK_PACK: u32 = 4;
pub const BLOCK_UNPACK: u32 = 8;
pub const BLOCK_SCALAR: u32 = 32;
pub const BLOCK_FPU: u32 = 64;
pub const BLOCK_CONFIG: u32 = 128;
pub const NOP: u32 = 0x0200_0000;
pub const UNPACK_A: u32 = 0x4200_0040;
pub const UNPACK_B: u32 = 0x4280_0040;
pub const ADD: u32 = 0x28C0_0000;
pub const PACK: u32 = 0x4100_0000;
pub const GPRS: u32 = 0xFFE0_0000;
pub const CONFIG: u32 = 0xFFEF_0000;
pub const SEMAPHORES: u32 = 0xFFE8_0020;
pub const TENSIX_SYNC: u32 = 0xFFE8_0004;

/// The registers for an address, for what was loaded or is to be stored, and for what it is
/// compared with.
const ADDRESS: u32 = 5;
const VALUE: u32 = 6;
const BOUND: u32 = 7;
/// Those of a loop that counts.
const LEFT: u32 = 28;
const POINTER: u32 = 29;
const COUNT_DOWN: u32 = 0xFFFE_0E13;
/// It goes three instructions back.
const AGAIN_WHILE_LEFT: u32 = 0xFE0E_1AE3;

pub fn stall(block: u32, units: u32) -> u32 {
    0xA200_0000 | block << 15 | units
}

pub fn post(semaphore: u32) -> u32 {
    0xA400_0000 | 4 << semaphore
}

pub fn get(semaphore: u32) -> u32 {
    0xA500_0000 | 4 << semaphore
}

pub fn wait_for_data(block: u32, semaphore: u32) -> u32 {
    0xA600_0001 | block << 15 | 4 << semaphore
}

pub fn wait_for_room(block: u32, semaphore: u32) -> u32 {
    0xA600_0002 | block << 15 | 4 << semaphore
}

#[derive(Clone, Default)]
pub struct Code(pub Vec<u32>);

pub fn code() -> Code {
    Code::default()
}

fn immediate(opcode: u32, funct3: u32, to: u32, from: u32, value: u32) -> u32 {
    value << 20 | from << 15 | funct3 << 12 | to << 7 | opcode
}

impl Code {
    pub fn word(mut self, word: u32) -> Self {
        self.0.push(word);
        self
    }

    fn set(self, register: u32, value: u32) -> Self {
        let upper = value.wrapping_add(0x800) & !0xFFF;
        self.word(upper | register << 7 | 0x37).word(immediate(
            0x13,
            0,
            register,
            register,
            value & 0xFFF,
        ))
    }

    /// Branches on the value and the bound, to `words` instructions from here.
    fn branch(self, funct3: u32, words: i32) -> Self {
        let offset = (4 * words) as u32;
        let scattered = offset & 1 << 31
            | (offset & 0x7E0) << 20
            | (offset & 0x1E) << 7
            | (offset & 0x800) >> 4;
        self.word(scattered | BOUND << 20 | VALUE << 15 | funct3 << 12 | 0x63)
    }

    pub fn tensix(self, words: &[u32]) -> Self {
        words.iter().fold(self, |code, word| code.word(word.rotate_left(2)))
    }

    pub fn set_address(self, address: u32) -> Self {
        self.set(ADDRESS, address)
    }

    pub fn load(self, address: u32) -> Self {
        self.set(ADDRESS, address).word(immediate(0x03, 2, VALUE, ADDRESS, 0))
    }

    pub fn store_loaded(self, address: u32) -> Self {
        self.set(ADDRESS, address).word(VALUE << 20 | ADDRESS << 15 | 0x2023)
    }

    pub fn store(self, address: u32, value: u32) -> Self {
        self.set(VALUE, value).store_loaded(address)
    }

    /// A load whose value is used, so that nothing can overtake it.
    pub fn await_load(self, address: u32) -> Self {
        self.load(address).word(immediate(0x13, 7, VALUE, VALUE, 0))
    }

    /// Stores a configuration word, and reads it back.
    pub fn configure(self, word: u32, value: u32) -> Self {
        self.store(CONFIG + 4 * word, value).await_load(CONFIG + 4 * word)
    }

    /// Runs `body` only if the word at `address` is `value`.
    pub fn if_equal(self, address: u32, value: u32, body: Self) -> Self {
        let mut code = self.set(BOUND, value).load(address).branch(1, body.0.len() as i32 + 1);
        code.0.extend(body.0);
        code
    }

    /// A branch on what was loaded, whose two ways meet at once.
    pub fn decide(self) -> Self {
        self.branch(0, 1)
    }

    pub fn wait_equal(self, address: u32, value: u32) -> Self {
        self.set(BOUND, value).load(address).branch(1, -1)
    }

    /// Waits until a counter of 16 bits has reached `count`.
    pub fn wait_count(self, address: u32, count: i32) -> Self {
        let code =
            self.set(BOUND, 0).load(address).word(immediate(0x13, 0, VALUE, VALUE, -count as u32));
        code.word(immediate(0x13, 1, VALUE, VALUE, 16)).branch(4, -3)
    }

    /// Waits for a value, but gives up after `tries`.
    pub fn wait_or_give_up(self, address: u32, value: u32, tries: u32) -> Self {
        let code = self.set(LEFT, tries).set(BOUND, value).load(address).branch(0, 3);
        code.word(COUNT_DOWN).word(AGAIN_WHILE_LEFT)
    }

    /// Waits for a value, and runs `delay` between its tries.
    pub fn wait_slowly(self, address: u32, value: u32, delay: &Self) -> Self {
        let words = delay.0.len() as i32 + 2;
        let mut code = self.set(BOUND, value).load(address).branch(0, words);
        code.0.extend(&delay.0);
        code.branch(1, -words)
    }

    /// Counts a register down.
    pub fn idle(self, rounds: u32) -> Self {
        self.set(LEFT, rounds).word(COUNT_DOWN).word(0xFE0E_1EE3)
    }

    /// Counts a word of local RAM down, as a `volatile` counter does.
    pub fn idle_in_ram(self, rounds: u32) -> Self {
        let store = LEFT << 20 | POINTER << 15 | 0x2023;
        let code = self.set(POINTER, 0xFFB0_0100).set(LEFT, rounds).word(store);
        let load = immediate(0x03, 2, LEFT, POINTER, 0);
        code.word(load).word(COUNT_DOWN).word(store).word(AGAIN_WHILE_LEFT)
    }

    /// Reads the wall clock until some cycles have passed.
    pub fn idle_by_clock(self, cycles: u32) -> Self {
        const DEADLINE: u32 = 30;
        const AGAIN_WHILE_EARLY: u32 = 0xFFEE_6EE3;
        let read = |register| immediate(0x03, 2, register, POINTER, 0);
        let code = self.set(POINTER, 0xFFB1_21F0).word(read(DEADLINE));
        let code = code.word(immediate(0x13, 0, DEADLINE, DEADLINE, cycles));
        code.word(read(LEFT)).word(AGAIN_WHILE_EARLY)
    }

    pub fn call(self, address: u32) -> Self {
        self.set(ADDRESS, address).word(immediate(0x67, 0, 1, ADDRESS, 0))
    }

    pub fn jump(self, address: u32) -> Self {
        self.set(ADDRESS, address).word(immediate(0x67, 0, 0, ADDRESS, 0))
    }

    pub fn repeat(self, times: u32, body: impl Fn(Self, u32) -> Self) -> Self {
        (0..times).fold(self, body)
    }

    pub fn when(self, condition: bool, body: impl FnOnce(Self) -> Self) -> Self {
        if condition { body(self) } else { self }
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    /// An executable that runs the code at `address`, waits for its thread and ends.
    pub fn elf(self, address: u32) -> Vec<u8> {
        let body = self.load(TENSIX_SYNC).word(0x0010_0073);
        let size = 4 * body.0.len() as u32;
        let header = [
            0x464C_457F,
            0x01_0101,
            0,
            0,
            243 << 16 | 2,
            1,
            address,
            52,
            0,
            0,
            32 << 16 | 52,
            1,
            0,
        ];
        Self([&header[..], &[1, 84, address, address, size, size, 5, 4], &body.0].concat()).bytes()
    }
}

/// A folder with `k.launch.json`, in which boot has given semaphores 1 and 2 a Max of 1.
pub fn launch(arch: &str, triscs: [Code; 3]) -> Scratch {
    launch_with(arch, triscs, "[]")
}

/// Likewise, with a value for the key `l1`.
pub fn launch_with(arch: &str, triscs: [Code; 3], l1: &str) -> Scratch {
    let scratch = Scratch::new();
    for (trisc, code) in (0..).zip(triscs) {
        scratch.write(&format!("{trisc}.elf"), code.elf(0x10000 * (trisc + 1)));
    }
    let programs = r#""programs": {"trisc0": "0.elf", "trisc1": "1.elf", "trisc2": "2.elf"}"#;
    let semaphores = r#""semaphores": [{"index": 1, "max": 1}, {"index": 2, "max": 1}]"#;
    scratch.write(
        "k.launch.json",
        format!(r#"{{"arch": "{arch}", {programs}, {semaphores}, "l1": {l1}}}"#),
    );
    scratch
}
