//! Changes text a word at a time. Changed bytes mostly end in a syntax error, and these reach what
//! follows.

use std::ops::Range;

#[rustfmt::skip]
const EDGES: [&str; 18] = [
    "0", "1", "3", "31", "32", "33", "63", "64", "65", "255", "65535", "65536", "-1", "2147483647",
    "2147483648", "4294967295", "9223372036854775807", "18446744073709551615",
];

/// The runs of bytes that `belongs` holds for.
fn runs(text: &[u8], belongs: impl Fn(&u8) -> bool) -> Vec<Range<usize>> {
    let place = |run: &[u8]| run.as_ptr().addr() - text.as_ptr().addr();
    let runs = text.split(|byte| !belongs(byte)).filter(|run| !run.is_empty());
    runs.map(|run| place(run)..place(run) + run.len()).collect()
}

/// Replaces a number with an edge case, or a word or a line with another one.
fn changed(text: &[u8], random: &mut fastrand::Rng) -> Option<Vec<u8>> {
    let choice = random.u8(..4);
    let places = match choice {
        0 => runs(text, u8::is_ascii_digit),
        1 => runs(text, |&byte| byte.is_ascii_alphanumeric() || byte == b'_'),
        2 => runs(text, |&byte| byte != b'\n' && byte != 0),
        _ => return None,
    };
    let old = random.choice(&places)?;
    let other = random.choice(&places)?;
    let new = if choice == 0 { random.choice(EDGES)?.as_bytes() } else { &text[other.clone()] };
    Some([&text[..old.start], new, &text[old.end..]].concat())
}

/// A mutator for libFuzzer, which leaves some changes to libFuzzer's own.
pub fn mutate(data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let new = changed(&data[..size], &mut fastrand::Rng::with_seed(seed.into()));
    let Some(new) = new.filter(|new| new.len() <= most) else {
        return libfuzzer_sys::fuzzer_mutate(data, size, most);
    };
    data[..new.len()].copy_from_slice(&new);
    new.len()
}
