use super::*;

fn intervals(text: &str) -> Vec<Interval> {
    let trace = trace_formats::text::parse(text).unwrap();
    let mut all = Vec::new();
    let mut keep = |interval: &Interval| {
        all.push(*interval);
        ControlFlow::Continue(())
    };
    walk(&trace, 0, &trace.group(0).unwrap(), &[], &mut keep).unwrap();
    all
}

fn of(all: &[Interval], agent: u32, is_wanted: impl Fn(Action) -> bool) -> Vec<Interval> {
    all.iter().filter(|it| it.agent == AgentId(agent) && is_wanted(it.action)).copied().collect()
}

fn is_access(action: Action) -> bool {
    matches!(action, Action::Accesses { .. })
}

fn is_blocking(action: Action) -> bool {
    matches!(action, Action::Event { event, .. } if event.op.can_block())
}

#[test]
fn a_read_in_flight_ends_after_the_barrier() {
    let all = intervals(
        "agent a,b\nmemory m\nqueue q\nbarrier bar
         a read m 0..4 queue=q\na read m 4..8 queue=q\nall meet bar\na drain q",
    );
    let reads = of(&all, 0, is_access);
    let meeting = of(&all, 1, is_blocking)[0];
    assert!(matches!(
        reads[..],
        [Interval { begin: 1, end: Some(3), action: Action::Accesses { count: 2, .. }, .. }]
    ));
    assert_eq!((meeting.begin, meeting.end), (1, Some(2)));
    assert!(matches!(
        meeting.action,
        Action::Event { cause: Some((AgentId(0), 2)), generation: Some(0), .. }
    ));
}

#[test]
fn a_producer_does_not_lap_its_consumer() {
    let all = intervals(
        "agent p,c\nphase-barrier full count=1\nrepeat 4\np signal full\nc wait full parity=i\nend",
    );
    let phase = |wait: &Interval| {
        if let Action::Event { generation, .. } = wait.action { generation } else { None }
    };
    assert!(of(&all, 1, is_blocking).iter().filter_map(phase).eq(0..4));
}

#[test]
fn a_copy_ends_at_the_wait_for_its_phase() {
    let all = intervals(
        "agent p,c\nmemory m\nphase-barrier full count=1
         p signal full bytes=4\np transfer full write m 0..4\nc wait full parity=0",
    );
    assert_eq!(of(&all, 0, is_access)[0].end, Some(3));
    assert_eq!(of(&all, 1, is_blocking)[0].end, Some(3));
}

#[test]
fn a_wait_that_nothing_explains_is_placed_and_a_stuck_one_stays_open() {
    let all = intervals("agent a\nsemaphore s\na wait s\na wait s stuck");
    assert!(of(&all, 0, is_blocking).iter().map(|wait| wait.end).eq([Some(1), None]));
}
