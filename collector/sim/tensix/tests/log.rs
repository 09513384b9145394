//! The instruction log and the summary of a run.

use std::fs;

use trace_device::Discard;
use trace_sim::{Outcome, Run, Simulator};
use trace_sim_tensix::Program;

/// Runs `code` on TRISC0 from 0x1000, and returns the log and the outcome.
fn run(code: &[u32], step_limit: u64) -> (String, Outcome) {
    let size = 4 * code.len() as u32;
    let file_header =
        [0x464C_457F, 0x01_0101, 0, 0, 243 << 16 | 2, 1, 0x1000, 52, 0, 0, 32 << 16 | 52, 1, 0];
    let segment = [1, 84, 0x1000, 0x1000, size, size, 5, 4];
    let words = [&file_header[..], &segment, code].concat();
    let folder = tempfile::tempdir().unwrap();
    let elf = Vec::from_iter(words.into_iter().flat_map(u32::to_le_bytes));
    fs::write(folder.path().join("k.elf"), elf).unwrap();
    let launch = folder.path().join("k.launch.json");
    fs::write(&launch, r#"{"arch": "wormhole", "programs": {"trisc0": "k.elf"}}"#).unwrap();

    let mut run = Run::default();
    run.step_limit = step_limit;
    let mut log = Vec::new();
    let program = Program::load(&launch, step_limit).unwrap();
    let outcome = program.run_group_with_log(0, &run, &mut Discard, &mut log).unwrap();
    (String::from_utf8(log).unwrap(), outcome)
}

#[test]
fn the_log_has_a_line_for_each_instruction_of_a_core_and_of_its_thread() {
    let load_5 = 0x0050_0513;
    let post = 0xA400_0008u32.rotate_left(2);
    let ebreak = 0x0010_0073;
    let (log, outcome) = run(&[load_5, post, ebreak], Run::STEP_LIMIT);
    let expected = "\
        agent 0  pc 0x1000  lanes 0x1  OP-IMM 0x00500513  ->  x10 = 0x5\n\
        agent 0  pc 0x1004  lanes 0x1  .ttinsn 0x90000022\n\
        agent 3  pushed at 0x1004  lanes 0x1  SEMPOST 0xa4000008\n";
    assert_eq!(log, expected);
    assert_eq!(outcome.steps, 3);
    assert!(!outcome.step_limit_reached);
}

#[test]
fn an_endless_loop_stops_exactly_at_the_step_limit() {
    let increment = 0x0015_0513;
    let jump_back = 0xFFDF_F06F;
    let (log, outcome) = run(&[increment, jump_back], 101);
    assert_eq!(log.lines().count(), 101);
    assert_eq!(outcome.steps, 101);
    assert!(outcome.step_limit_reached);
}
