//! Following a buffer while a thread writes it.

use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use memmap2::MmapRaw;
use trace_collector::buffer::{Follower, Summary};
use trace_formats::MemoryTrace;
use trace_formats::buffer::Layout;
use trace_formats::buffer::code::event::ENTERING;
use trace_formats::buffer::code::{key, kind};

use crate::device::{Device, steps};
use crate::losses::post;

/// The file's side of a [`Device`].
struct Mapped(MmapRaw);

impl Mapped {
    /// Copies these bytes of the device, word by word in rising order.
    #[allow(unsafe_code)]
    fn publish(&self, device: &Device, offset: usize, length: usize) {
        // SAFETY: the map is aligned and writable, and is only used through atomics.
        let words: &[AtomicU32] =
            unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 4) };
        for (word, &bytes) in
            words[offset / 4..].iter().zip(device.bytes[offset..][..length].as_chunks().0)
        {
            word.store(u32::from_ne_bytes(bytes), Ordering::Release);
        }
    }

    /// Lets `write` append to a ring, and publishes its records and then the cursor.
    fn append(&self, device: &mut Device, ring: u32, write: impl FnOnce(&mut Device)) {
        let before = device.cursor(ring);
        write(device);
        (before..device.cursor(ring))
            .for_each(|index| self.publish(device, device.slot(ring, index), 16));
        self.publish(device, device.head(ring), 8);
    }
}

/// Follows a file that is all zero at first, while `write` runs. It is stopped if `write` returns
/// true.
fn follow(
    mut device: Device,
    write: impl FnOnce(&Mapped, &mut Device) -> bool + Send,
) -> (MemoryTrace, Summary) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let stop = AtomicBool::new(false);
    File::set_len(file.as_file(), device.bytes.len() as u64).unwrap();
    let mapped = Mapped(MmapRaw::map_raw(file.as_file()).unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            mapped.publish(&device, 8, device.bytes.len() - 8);
            mapped.publish(&device, 0, 8);
            stop.store(write(&mapped, &mut device), Ordering::Relaxed);
        });
        let follower = Follower::open(file.path(), None, &AtomicBool::new(false)).unwrap();
        let mut trace = MemoryTrace::new(follower.header().clone());
        let summary = follower.write(&mut trace, &stop).unwrap();
        (trace, summary)
    })
}

#[test]
fn a_follower_that_falls_behind_counts_exactly_what_it_lost() {
    const LAST: u32 = 100_000;
    let (trace, summary) = follow(Device::new(Layout::new(1, 1, 64), ""), |mapped, device| {
        (2..=LAST)
            .for_each(|count| mapped.append(device, 0, |device| post(device, 0, count..=count)));
        mapped.append(device, 0, |device| _ = device.exit(0));
        false
    });
    assert_eq!(summary.records + summary.lost, 2 * u64::from(LAST - 1) + 1);
    let mut next = 2;
    for step in steps(&trace) {
        match step.rsplit_once('=').map(|(words, number)| (words, number.parse::<u32>().unwrap())) {
            Some(("0 lost records", records)) => next += records / 2,
            Some((_, count)) => assert_eq!(count, std::mem::replace(&mut next, count + 1)),
            None => assert_eq!((step.as_str(), next), ("0 done", LAST + 1)),
        }
    }
}

#[test]
fn following_a_hang_in_several_groups_gives_the_trace_of_its_last_dump() {
    let mut layout = Layout::new(2, 1, 1 << 12);
    layout.groups = 3;
    let mut last = Vec::new();
    let (trace, summary) =
        follow(Device::new(layout, r#"{"group": "block"}"#), |mapped, device| {
            for (stamp, ring) in
                (1..=500).flat_map(|stamp| (0..3).map(move |group| (stamp, 2 * group + stamp % 2)))
            {
                let fields = [0, key::FLAG, 0, 0, 0, 0, 0, 0, stamp];
                mapped.append(device, ring, |device| {
                    _ = device.write(ring, kind::UPDATE, 0, &fields)
                });
            }
            mapped.append(device, 5, |device| {
                _ = device.write(5, kind::LOCK, ENTERING, &[0, key::MUTEX])
            });
            last = device.steps();
            true
        });
    assert_eq!(summary.lost, 0);
    assert_eq!(steps(&trace), last);
    assert_eq!(last.last().unwrap(), "1 lock mutex_0 stuck");
}

#[test]
fn a_run_that_takes_the_buffer_is_not_joined_to_the_one_that_was_followed() {
    let mut device = Device::new(Layout::new(1, 1, 8), "");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &device.bytes).unwrap();
    let stop = AtomicBool::new(false);
    let follower = Follower::open(file.path(), None, &stop).unwrap();
    device.layout.run = 2;
    device.bytes[..128].copy_from_slice(&device.layout.to_bytes());
    device.exit(0);
    Mapped(MmapRaw::map_raw(file.as_file()).unwrap()).publish(&device, 0, device.bytes.len());
    let mut trace = MemoryTrace::new(follower.header().clone());
    let summary = follower.write(&mut trace, &stop).unwrap();
    assert_eq!(steps(&trace), ["0 lost"]);
    assert_eq!(summary.problems, ["another run took the buffer before this one had ended"]);
}
