//! Initialisation must be ordered against every use, whatever the object.

use trace_formats::ObjectId;

use super::Context;
use crate::conclusions::{Goal, Prediction};
use crate::draft::Point;
use crate::fix::Advice;
use crate::{Grade, Kind, Role};

#[cold]
pub fn use_races_init(id: ObjectId, point: Point, init: Point, context: &mut Context) {
    let names = context.names;
    let user = names.agent(point.agent);
    let owner = names.agent(init.agent);
    context.conclusions.predict(("use races init", point.site), || {
        let finding = names
            .draft(
                Kind::BadInit,
                Grade::Suspected,
                format!("{user} can use {} before {owner} initialises it", names.object(id)),
            )
            .at(Role::Use, point, format!("{user} uses it"))
            .at(Role::Init, init, format!("{owner} initialises it, and nothing orders the two"))
            .about(id)
            .fix(Advice::WaitForInit { agent: user.into(), init: names.site_at(init) });
        Prediction::new(finding, point, context.clocks.progress(point.agent), Goal::Before(init))
    });
}

#[cold]
pub fn restart_races_use(id: ObjectId, restart: Point, usage: Point, context: &mut Context) {
    let names = context.names;
    let user = names.agent(usage.agent);
    let owner = names.agent(restart.agent);
    context.conclusions.predict(("restart races use", restart.site), || {
        let finding = names
            .draft(
                Kind::BadInit,
                Grade::Suspected,
                format!("{owner} can reset {} while {user} still uses it", names.object(id)),
            )
            .at(Role::Init, restart, format!("{owner} resets it"))
            .at(Role::Use, usage, format!("{user} uses it, and nothing orders the two"))
            .about(id)
            .fix(Advice::WaitForUsers { agent: owner.into(), usage: names.site_at(usage) });
        Prediction::new(
            finding,
            restart,
            context.clocks.progress(restart.agent),
            Goal::Before(usage),
        )
    });
}
