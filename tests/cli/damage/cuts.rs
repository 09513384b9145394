//! Cuts inputs of the other kinds.

use std::fs;

use super::{Judgement, judge};
use crate::support::{Scratch, sample};

/// Judges about `places` prefixes of `whole`, at line ends if it is text and between them, under
/// `name`.
fn assert_cuts(
    scratch: &Scratch,
    name: &str,
    whole: &[u8],
    places: usize,
    is_fine: impl Fn(&Judgement, &Judgement) -> bool,
) {
    let wanted = judge(scratch, name, whole);
    let length = whole.trim_ascii_end().len();
    let line_start =
        |at: usize| whole[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let mut cuts = Vec::from_iter(
        (0..length).rev().step_by(length.div_ceil(places)).flat_map(|at| [at, line_start(at)]),
    );
    cuts.sort();
    cuts.dedup();
    for &at in &cuts {
        let cut = judge(scratch, name, &whole[..at]);
        assert!(is_fine(&cut, &wanted), "{name} cut at {at}: {cut:?}");
    }
    println!("{name}: {} cases", cuts.len());
}

#[test]
fn a_cut_record_of_a_run_is_never_clean() {
    let scratch = Scratch::with_stored();
    let text =
        scratch.run(&["dump", &sample("traces/write-after-read/example.fixed.trace.txt")]).stdout;
    let recording = fs::read(scratch.path("pipeline.v1.tthost.zst")).unwrap();
    let dump = |name| fs::read(sample(&format!("buffers/{name}"))).unwrap();
    for (name, whole) in
        [("sealed", text.into()), ("recording", recording), ("hex", dump("deadlock.txt"))]
    {
        assert_cuts(&scratch, name, &whole, 1000, Judgement::is_sound_for);
    }
    // The end of this dump is slots that were never written.
    assert_cuts(&scratch, "hex", &dump("deadlock.fixed.txt"), 1000, |cut, whole| {
        cut.is_sound_for(whole) || cut == whole
    });
}

#[test]
fn a_cut_kernel_is_refused_unless_all_its_code_is_there() {
    let scratch = Scratch::new();
    for (kernel, ending) in [("nvidia/cluster_rounds", "ptx"), ("amd/pingpong", "amdgcn")] {
        for twin in ["", ".fixed"] {
            let read = |ending| fs::read(sample(&format!("{kernel}{twin}.{ending}"))).unwrap();
            scratch.write("k.launch.json", read("launch.json"));
            assert_cuts(&scratch, &format!("k.{ending}"), &read(ending), 40, |cut, whole| {
                cut.is_sound_for(whole) || cut == whole
            });
        }
    }
}

#[test]
fn a_flipped_bit_in_a_recording_is_noticed() {
    let scratch = Scratch::with_stored();
    let mut file = fs::read(scratch.path("pipeline.v1.tthost.zst")).unwrap();
    let whole = judge(&scratch, "k.tthost.zst", &file);
    for at in 0..file.len() {
        file[at] ^= 1 << (at % 8);
        assert!(judge(&scratch, "k.tthost.zst", &file).is_sound_for(&whole), "byte {at}");
        file[at] ^= 1 << (at % 8);
    }
    println!("{} cases", file.len());
}
