//! Short names for the steps of a timeline.

use trace_analyzer::timeline::Action;
use trace_formats::{AccessKind, Group, ObjectKind, Op, Until};

/// A verb, and the memory or object that it works on.
pub(crate) fn words(group: &Group, action: Action) -> (String, &str) {
    match action {
        Action::Accesses { kind, memory, count, .. } => {
            let verb = if kind == AccessKind::Read { "read" } else { "write" };
            (
                if count > 1 { format!("{verb} ×{count}") } else { verb.into() },
                &group.memories[memory.index()].name,
            )
        }
        Action::Event { event, .. } => {
            let object = event.object.map(|object| &group.objects[object.index()]);
            let is_buffer =
                object.is_some_and(|it| matches!(it.kind, ObjectKind::CircularBuffer { .. }));
            let noun = match event.op {
                Op::Drain { queue, .. } => &group.queues[queue.index()].name,
                Op::TouchRegister { register, .. } => &group.texts[register.index()],
                _ => object.map_or("", |object| &object.name),
            };
            (verb(event.op, is_buffer).into(), noun)
        }
        _ => ("step".into(), ""),
    }
}

fn verb(op: Op, is_buffer: bool) -> &'static str {
    match op {
        Op::Meet { .. } => "barrier",
        Op::Signal { count: 0, .. } => "expect",
        Op::Arrive { .. } | Op::Signal { .. } => "arrive",
        Op::Wait { until: Until::Room(_), .. } => "reserve",
        Op::Await | Op::Wait { .. } | Op::WaitPhase { .. } | Op::Drain { .. } => "wait",
        Op::Post { .. } if is_buffer => "push",
        Op::Get { .. } if is_buffer => "pop",
        Op::Post { .. } => "post",
        Op::Get { .. } => "get",
        Op::Init { .. } => "init",
        Op::Invalidate => "inval",
        Op::Transfer { .. } => "copy",
        Op::Send => "send",
        Op::Receive => "receive",
        Op::Lock => "lock",
        Op::Unlock => "unlock",
        Op::Store { .. } => "store",
        Op::Update { .. } => "update",
        Op::SyncLanes => "sync",
        Op::Converge => "converge",
        Op::Exchange { .. } => "exchange",
        Op::Fence | Op::ProxyFence => "fence",
        Op::TouchRegister { .. } => "touch",
        Op::Diverge { .. } => "diverge",
        Op::Misuse { .. } => "misuse",
        Op::Request { .. } => "request",
        Op::Exit => "exit",
        Op::Lost { .. } => "lost",
        Op::Tally { .. } => "tally",
        _ => "unknown",
    }
}
