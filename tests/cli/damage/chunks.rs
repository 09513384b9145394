//! Damages every chunk of every sample trace, written with one step in a chunk, so that a stream
//! can end after any step.

use std::{fs, io};

use trace_formats::*;

use super::judge;
use crate::support::{Scratch, sample};

const FRAME_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// Passes on batches and nothing else, so that many short-lived writers can add to one group.
struct Batches<'a>(&'a mut dyn Sink);

impl Sink for Batches<'_> {
    fn begin_group(&mut self, _: &Group) -> io::Result<()> {
        Ok(())
    }

    fn batch(&mut self, group: &Group, agent: AgentId, batch: &Batch) -> io::Result<()> {
        self.0.batch(group, agent, batch)
    }

    fn timings(&mut self, _: &Group, _: &[Timing]) -> io::Result<()> {
        Ok(())
    }

    fn end_group(&mut self, _: &Group) -> io::Result<()> {
        Ok(())
    }
}

fn step_by_step(source: &dyn Source) -> Vec<u8> {
    let mut file = TraceWriter::new(Vec::new(), source.header()).unwrap();
    for index in 0..source.group_count() {
        let group = source.group(index).unwrap();
        let mut batch = Batch::default();
        file.begin_group(&group).unwrap();
        let mut chunk = |fill: &dyn Fn(&mut GroupWriter)| {
            let mut sink = Batches(&mut file);
            let mut writer = GroupWriter::new(&mut sink, group.clone());
            fill(&mut writer);
            writer.finish().unwrap();
        };
        for agent in (0..group.agents.len() as u32).map(AgentId) {
            let mut stream = source.stream(index, agent);
            while stream.next_batch(&mut batch).unwrap() {
                chunk(&|out| {
                    batch.definitions().iter().for_each(|it| _ = out.define(agent, it.clone()))
                });
                while let Some(step) = batch.next_step().unwrap() {
                    chunk(&|out| match step {
                        Step::Accesses(ids) => {
                            ids.iter().for_each(|&id| out.access(agent, AccessId(id)))
                        }
                        Step::Store(id, digests) => out.store(
                            agent,
                            id,
                            &Vec::from_iter(digests.iter().map(|&it| it.try_into().ok())),
                        ),
                        Step::Event(event, ticket) => out.event_with_ticket(agent, event, ticket),
                        _ => unreachable!("the text form has no other step"),
                    });
                }
            }
        }
        file.end_group(&group).unwrap();
    }
    file.finish().unwrap()
}

/// The frames of a file. The last holds its end record and its index.
fn frames(file: &[u8]) -> Vec<&[u8]> {
    let starts =
        (0..file.len()).filter(|&at| file[at..].starts_with(&FRAME_MAGIC)).chain([file.len()]);
    Vec::from_iter(starts).array_windows().map(|&[start, end]| &file[start..end]).collect()
}

#[test]
fn a_damaged_chunk_gives_no_false_finding_and_no_clean_verdict() {
    let scratch = Scratch::new();
    let mut cases = 0;
    let folders = fs::read_dir(sample("traces")).unwrap();
    for path in folders
        .flat_map(|it| fs::read_dir(it.unwrap().path()).unwrap())
        .map(|it| it.unwrap().path())
    {
        let file = step_by_step(&*open(&path).unwrap());
        let whole = judge(&scratch, "run", &file);
        assert_eq!(whole, judge(&scratch, "run", &fs::read(&path).unwrap()), "{path:?}");
        let frames = frames(&file);
        // A long trace gets about 32 places.
        for at in (0..frames.len() - 1).step_by(frames.len().div_ceil(32)) {
            let before = frames[..at].concat();
            let frame = frames[at];
            let next = frames[at + 1];
            let after = frames[at + 2..].concat();
            let mut flipped = frame.to_vec();
            flipped[frame.len() / 2] ^= 1 << (at % 8);
            for (damage, rest) in [
                ("a cut after", &[frame][..]),
                ("a cut inside", &[&frame[..frame.len() / 2]]),
                ("a flipped bit in", &[&flipped, next, &after]),
                ("the loss of", &[next, &after]),
                ("a repeat of", &[frame, frame, next, &after]),
                ("a swap with the next of", &[next, frame, &after]),
            ] {
                let damaged = judge(&scratch, "run", &[&before[..], &rest.concat()].concat());
                assert!(
                    damaged.is_sound_for(&whole),
                    "{damage} frame {at} of {path:?}: {damaged:?}"
                );
                cases += 1;
            }
        }
    }
    println!("{cases} cases");
}
