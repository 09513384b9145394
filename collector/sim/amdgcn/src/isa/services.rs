//! What the host and the device libraries do for a kernel: `printf`, `assert` and `malloc`.

use trace_device::compute::printf;
use trace_device::ones;

use super::next::{Executed, Next, Stop};
use super::operands::Implicit;
use super::places::Places;
use crate::arch::registers::RegisterRange;
use crate::state::hostcall::{Hostcall, LATER_FIELDS};
use crate::state::value::Vector;
use crate::state::workgroup::Context;

const PRINT_SERVICE: u64 = 2;
/// In the first word of a packet: it starts a message, or ends one.
const BEGINS: u64 = 1;
const ENDS: u64 = 2;
/// In the first word of a message.
const TO_STANDARD_ERROR: u64 = 1;
/// A message is cut short after so many words.
const LONGEST_MESSAGE: usize = 1 << 14;
/// What a request of unknown size is given.
const UNKNOWN_SIZE_BYTES: u64 = 8 << 20;
/// The argument and the result of a function.
const FIRST_PAIR: RegisterRange = RegisterRange { first: 0, count: 2 };

/// Answers the packet that an access to the hostcall buffer has made ready, if it has.
#[cold]
pub fn serve(context: &mut Context, places: &Places) -> Result<(), Stop> {
    if ones(places.known_lanes()).any(|lane| LATER_FIELDS.contains(&places.addresses[lane])) {
        return Err(Stop::Because("this version of ROCm's calls to the host is not modelled"));
    }
    let is_sure = context.wave.unknown_branches.is_empty();
    let Some(buffer) = &mut context.wave.scratch.hostcall else { return Ok(()) };
    let Some([(service, of_service), (lanes, of_lanes)]) = buffer.take_request() else {
        return Ok(());
    };
    if service != PRINT_SERVICE && of_service.is_known() {
        return Err(Stop::Because("of the services of the host, only printing is modelled"));
    }
    for lane in ones(lanes) {
        let Some((stream, text)) = receive(buffer, lane) else { continue };
        let console = context.group.tracer.recorder.global.console();
        match console.filter(|_| is_sure && of_lanes.is_known()) {
            // Only a failed assertion writes there.
            Some(mut console) if stream & TO_STANDARD_ERROR != 0 => {
                console.failed_assertions.push(String::from_utf8_lossy(&text).trim_end().into());
            }
            Some(mut console) => console.print(&text),
            None => {}
        }
    }
    Ok(())
}

/// Takes a lane's part of the packet. At the end of a message, returns its stream and its text.
fn receive(buffer: &mut Hostcall, lane: usize) -> Option<(u64, Vec<u8>)> {
    let (descriptor, _) = buffer.argument(lane, 0);
    let word = |index| {
        let (word, taint) = buffer.argument(lane, index);
        (taint.is_known() || taint.is_arbitrary()).then_some(word)
    };
    let words: Vec<_> = (1..=descriptor >> 5 & 7).map(word).collect();
    let message = &mut buffer.messages[lane];
    message.truncate(if descriptor & BEGINS == 0 { LONGEST_MESSAGE } else { 0 });
    message.extend(words);
    if descriptor & ENDS == 0 {
        buffer.answer(lane, descriptor & !BEGINS);
        return None;
    }
    let mut message = Message { words: std::mem::take(message), next: 1 };
    let format = message.inline_string();
    let text = printf::format(&format, &mut message);
    buffer.answer(lane, text.len() as u64);
    Some((message.words.first().copied().flatten().unwrap_or(0), text))
}

/// A stream, a format and its arguments. Each number is a word, and each string lies in place.
struct Message {
    words: Vec<Option<u64>>,
    next: usize,
}

impl Message {
    fn inline_string(&mut self) -> Vec<u8> {
        let rest = self.words.iter().skip(self.next);
        let bytes = rest.flat_map(|word| word.unwrap_or(0).to_le_bytes());
        let text: Vec<_> = bytes.take_while(|&byte| byte != 0).collect();
        self.next += text.len() / 8 + 1;
        text
    }
}

impl printf::Arguments for Message {
    fn next(&mut self, _: u64) -> Option<u64> {
        self.next += 1;
        *self.words.get(self.next - 1)?
    }

    fn next_string(&mut self) -> Option<Vec<u8>> {
        Some(self.inline_string())
    }
}

/// Stands for the body of `__ockl_dm_alloc`. It always succeeds and never reuses an address.
#[cold]
pub fn allocate(context: &mut Context) -> Executed {
    let registers = &mut context.wave.registers;
    let [low, high] = [0, 1].map(|word| registers.vector(FIRST_PAIR.first + word));
    let mut address = [Vector::ZERO; 2];
    let exec = registers.exec();
    for lane in ones(exec.possible()) {
        let is_known = low.unknown.or(high.unknown).of_lane(lane).is_known();
        let size = u64::from(high.bits[lane]) << 32 | u64::from(low.bits[lane]);
        let start =
            context.global.allocate_for_kernel(if is_known { size } else { UNKNOWN_SIZE_BYTES });
        let start = start.ok_or(Stop::Because("`malloc` has been asked for over 64 GiB"))?;
        [address[0].bits[lane], address[1].bits[lane]] = [start as u32, (start >> 32) as u32];
    }
    FIRST_PAIR.iter().zip(&address).for_each(|(it, word)| registers.set_vector(it, word, exec));
    Ok(Next::Continue)
}

pub fn note_allocation(implicit: &mut Implicit) {
    implicit.reads.extend(FIRST_PAIR.vector_slots());
    implicit.writes.extend(FIRST_PAIR.vector_slots());
}
