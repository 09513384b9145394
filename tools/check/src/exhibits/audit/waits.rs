//! The wait-for graph of a whole run: who depends on whom, through which object.

use trace_analyzer::{Action, Direction, Handshake};

/// An agent's waits of one sort on one object.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// Who waits.
    pub agent: String,
    /// On what.
    pub object: String,
    /// For what: `data`, `room`, `a value` or `its turn`.
    pub need: &'static str,
    /// The others whose operations end such a wait.
    pub suppliers: Vec<String>,
    /// One of these waits never returned.
    pub is_stuck: bool,
}

pub fn of(handshakes: &[Handshake]) -> Vec<Wait> {
    let mut waits: Vec<Wait> = Vec::new();
    for handshake in handshakes {
        for used in &handshake.uses {
            let (need, ending): (_, &[Action]) = match used.action {
                Action::Wait(Direction::Data) => ("data", &[Action::Give]),
                Action::Wait(Direction::Room) => ("room", &[Action::Take]),
                Action::Wait(Direction::Either) => ("a value", &[Action::Give, Action::Take]),
                Action::Lock => ("its turn", &[Action::Lock]),
                _ => continue,
            };
            let is_same = |wait: &&mut Wait| {
                (&wait.agent, &wait.object, wait.need) == (&used.agent, &handshake.name, need)
            };
            if let Some(known) = waits.iter_mut().find(is_same) {
                known.is_stuck |= used.is_stuck;
                continue;
            }
            let others = handshake.uses.iter().filter(|other| other.agent != used.agent);
            let suppliers = others.filter(|other| ending.contains(&other.action));
            let mut suppliers: Vec<_> = suppliers.map(|other| other.agent.clone()).collect();
            suppliers.dedup();
            let agent = used.agent.clone();
            let object = handshake.name.clone();
            waits.push(Wait { agent, object, need, suppliers, is_stuck: used.is_stuck });
        }
    }
    waits
}
