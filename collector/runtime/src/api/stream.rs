//! Streams, events and callbacks.

use super::context::current_context;
use super::{Call, Handler, succeed};
use crate::device::{Callback, Clock, StreamId, Work};
use crate::library::Api;
use crate::status::{Answer, Status, require};

pub(super) fn handler(stem: &str, api: Api) -> Option<Handler> {
    Some(match stem {
        "StreamCreate" if api != Api::Driver => |call| create(call, 0),
        "StreamCreate" | "StreamCreateWithFlags" => |call| create(call, 1),
        "StreamCreateWithPriority" => |call| create(call, 2),
        "StreamDestroy" => {
            |call| call.stream().and_then(|it| call.device.lock().streams.destroy(it))
        }
        "StreamSynchronize" | "StreamQuery" => |call| {
            let stream = call.stream()?;
            require(!call.device.lock().is_capturing(stream)?, Status::WHILE_CAPTURING)?;
            let clock = call.device.lock().streams.frontier(stream)?;
            wait_or_ask(call, &clock)
        },
        "StreamWaitEvent" => |call| {
            let (stream, event) = (call.stream()?, call.word()?);
            call.device.lock().streams.wait_for(event, stream)
        },
        "StreamGetFlags" | "StreamGetPriority" => |call| {
            let id = call.stream()?;
            let state = &mut call.device.lock();
            let stream = state.streams.get(id)?;
            call.give(if call.stem == "StreamGetFlags" { stream.flags } else { stream.priority })
        },
        "StreamGetDevice" => |call| call.stream().and_then(|_| call.give(0u32)),
        "StreamGetId" => |call| call.word().and_then(|stream| call.give(stream)),
        "StreamGetCtx" => |call| {
            let [_, context, green_context] = call.words()?;
            call.host.put_if_wanted(if call.version > 1 { green_context } else { 0 }, 0u64)?;
            call.host.put(context, current_context(call))
        },
        "StreamSetAttribute" | "StreamCopyAttributes" => succeed,
        "LaunchHostFunc" => |call| {
            let (stream, [function, data]) = (call.stream()?, call.words()?);
            submit_callback(call, stream, function, [data, 0, 0])
        },
        "StreamAddCallback" => |call| {
            let [stream, function, data] = call.words()?;
            submit_callback(call, call.stream_of(stream), function, [stream, 0, data])
        },
        "EventCreate" | "EventCreateWithFlags" => |call| {
            let event = call.fresh_handle();
            call.device.lock().streams.events.insert(event, Default::default());
            call.give(event)
        },
        "EventDestroy" => |call| {
            let event = call.word()?;
            call.device.lock().streams.events.remove(&event).map(drop).ok_or(Status::INVALID_HANDLE)
        },
        "EventRecord" | "EventRecordWithFlags" => |call| {
            let (event, stream) = (call.word()?, call.stream()?);
            call.device.lock().streams.record(event, stream)
        },
        "EventSynchronize" | "EventQuery" => |call| {
            let event = call.word()?;
            let clock = call.device.lock().streams.event(event)?.clock.clone();
            wait_or_ask(call, &clock)
        },
        "EventElapsedTime" => elapsed_time,
        _ => return None,
    })
}

/// `given` is how many of its flags and its priority the function takes.
fn create(call: &mut Call, given: usize) -> Answer {
    let [result, flags, priority] = call.words()?;
    let [flags, priority] =
        [(flags, 1), (priority, 2)].map(|(it, rank)| if rank <= given { it as u32 } else { 0 });
    let stream = call.fresh_handle();
    call.device.lock().streams.create(stream, flags, priority);
    call.host.put(result, stream)
}

fn wait_or_ask(call: &Call, clock: &Clock) -> Answer {
    match call.stem.ends_with("Query") {
        true => call.device.query(&mut call.device.lock(), clock),
        false => call.wait_for(clock),
    }
}

/// The work of calling a function, on a thread that the process starts for that.
pub(super) fn callback(call: &mut Call, function: u64, arguments: [u64; 3]) -> Answer<Work> {
    call.host.get::<u8>(function)?;
    let needs_thread = call.device.lock().claim_callback_thread();
    require(
        !needs_thread || call.thread.connection.start_callback_thread(),
        Status::OUT_OF_MEMORY,
    )?;
    Ok(Work::Callback(Callback { function, arguments }))
}

fn submit_callback(
    call: &mut Call,
    stream: StreamId,
    function: u64,
    arguments: [u64; 3],
) -> Answer {
    let work = callback(call, function, arguments)?;
    call.submit(stream, work).map(drop)
}

/// The time that simulating has taken between the two records, which says nothing of a GPU's.
fn elapsed_time(call: &mut Call) -> Answer {
    let [result, start, end] = call.words()?;
    let streams = &mut call.device.lock().streams;
    let mut time = |event| streams.event(event)?.time.ok_or(Status::INVALID_HANDLE);
    let (start, end) = (time(start)?, time(end)?);
    call.host.put(result, 1000.0 * end.duration_since(start).as_secs_f32())
}
