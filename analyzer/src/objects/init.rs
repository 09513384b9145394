//! Initialisation must be ordered against every use, whatever the object.

use trace_formats::ObjectId;

use super::Context;
use crate::draft::Place;
use crate::verdicts::{Goal, Suspicion};
use crate::{Grade, Kind};

#[cold]
pub fn use_races_init(id: ObjectId, place: Place, init: Place, context: &mut Context) {
    let names = context.names;
    let user = names.agent(place.agent);
    let owner = names.agent(init.agent);
    context.verdicts.suspect(("use races init", place.site), || {
        let finding = names
            .draft(
                Kind::BadInit,
                Grade::Suspected,
                format!("{user} can use {} before {owner} initialises it", names.object(id)),
            )
            .at("use", place, format!("{user} uses it"))
            .at("init", init, format!("{owner} initialises it, and nothing orders the two"))
            .about(id)
            .help(format!(
                "make {user} wait for the initialisation at {}, with a barrier after it",
                names.locate(init.site)
            ));
        Suspicion::new(finding, place, context.order.progress(place.agent), Goal::Before(init))
    });
}

#[cold]
pub fn restart_races_use(id: ObjectId, restart: Place, usage: Place, context: &mut Context) {
    let names = context.names;
    let user = names.agent(usage.agent);
    let owner = names.agent(restart.agent);
    context.verdicts.suspect(("restart races use", restart.site), || {
        let finding = names
            .draft(
                Kind::BadInit,
                Grade::Suspected,
                format!("{owner} can reset {} while {user} still uses it", names.object(id)),
            )
            .at("init", restart, format!("{owner} resets it"))
            .at("use", usage, format!("{user} uses it, and nothing orders the two"))
            .about(id)
            .help(format!(
                "make {owner} wait until every user is done before {}",
                names.locate(restart.site)
            ));
        Suspicion::new(finding, restart, context.order.progress(restart.agent), Goal::Before(usage))
    });
}
