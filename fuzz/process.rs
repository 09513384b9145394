//! A mock of a program under `run`, which follows a script.
//!
//! A line of a script is a function's name and its arguments. An argument is a number, or `*` and
//! the address of a word. The line `put ADDRESS WORD...` writes words, and `text ADDRESS TEXT`
//! a string. The first line names the library.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use trace_runtime::{Fault, KernelCode, Lack, Launched, MockProcess, Observer, Settings};

/// Where the image lies.
const IMAGE: u64 = 0x10000;
/// Where the last call's result is kept.
const RESULT: u64 = 0x8;
pub const STEP_LIMIT: u64 = 5_000;

/// Checks nothing: the targets for kernels and traces do that.
pub struct Deaf;

impl Observer for Deaf {
    fn submitted(&self, _: &Arc<KernelCode>) -> u64 {
        1
    }
    fn launched(&self, _: Launched) {}
    fn fault(&self, _: &Path, _: Fault) {}
    fn lacks(&self, _: &Path, _: Lack) {}
    fn unchecked(&self, _: &Path, _: String) {}
}

/// The memory of a process: zeros, with `image` among them.
pub fn memory_with(image: &[u8]) -> File {
    let memory = tempfile::tempfile().expect("there is a temporary folder");
    let bytes = IMAGE + image.len() as u64 + 0x2000;
    memory.set_len(bytes).and_then(|()| memory.write_all_at(image, IMAGE)).expect("it has room");
    memory
}

fn argument(word: &str, memory: &File) -> u64 {
    if let Some(address) = word.strip_prefix('*') {
        let mut bytes = [0; 8];
        _ = memory.read_at(&mut bytes, address.parse().unwrap_or(0));
        return u64::from_le_bytes(bytes);
    }
    word.parse::<i128>().unwrap_or(0) as u64
}

/// Runs a script with `image` at address 65536. Returns what each call returned.
pub fn run_script(script: &str, image: &[u8]) -> Vec<u64> {
    let mut lines = script.lines();
    let memory = memory_with(image);
    let settings = Settings { target: None, step_limit: STEP_LIMIT, threads: 1 };
    let own = memory.try_clone().expect("there is a descriptor to spare");
    let library = lines.next().unwrap_or_default();
    let Ok(mut process) = MockProcess::start(library, own, settings, Arc::new(Deaf)) else {
        return Vec::new();
    };
    let mut results = Vec::new();
    for words in lines.map(|line| Vec::from_iter(line.split_whitespace())) {
        let values = Vec::from_iter(words.iter().skip(1).map(|word| argument(word, &memory)));
        match (&words[..], &values[..]) {
            (["put", ..], [address, values @ ..]) => {
                let bytes = Vec::from_iter(values.iter().flat_map(|it| it.to_le_bytes()));
                _ = memory.write_all_at(&bytes, *address);
            }
            (["text", _, text], [address, _]) => {
                _ = memory.write_all_at(format!("{text}\0").as_bytes(), *address);
            }
            // With no name, a thread would wait for callbacks for ever.
            ([name, ..], _) if !name.starts_with('\0') => {
                let result = process.call(name, &values).expect("the device answers every call");
                _ = memory.write_all_at(&result.to_le_bytes(), RESULT);
                results.push(result);
            }
            _ => {}
        }
    }
    process.exit();
    results
}
