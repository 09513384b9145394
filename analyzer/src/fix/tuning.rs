//! Puts what a simulator knows of counts and time into a finding about a missing wait.

use trace_formats::Site;

use super::{Advice, Insertion, Primitive};
use crate::{Finding, Grade, Kind, Mention, Role};

#[doc(hidden)]
impl Finding {
    /// If it asks for a wait for a queue: the operation, the instruction by which that must be
    /// complete, and how many synchronisations lie between them.
    pub fn exposure(&self) -> Option<(&Site, &Site, u32)> {
        match &self.fix.advice {
            Advice::WaitForRegister { owner, .. } => Some((owner, &self.fix.site, 0)),
            Advice::WaitBeforeRelease { access, release, .. } => {
                Some((access, release, self.distance?))
            }
            // Where a barrier is missing too, the count depends on where that is put.
            Advice::AddBetween {
                wait: None,
                step: Insertion { primitive: Primitive::QueueWait(_), .. },
                after,
                before,
            } => Some((after, before, self.distance?)),
            _ => None,
        }
    }

    /// Gives it its slack, and the weakest `instruction` that suffices, in place of `existing` if
    /// there is such a wait.
    pub fn tune(&mut self, slack: Option<i64>, existing: Option<Site>, instruction: String) {
        let Some((operation, deadline, _)) = self.exposure() else { return };
        let (access, deadline) = (operation.clone(), deadline.clone());
        let (Advice::WaitForRegister { wait, .. }
        | Advice::WaitBeforeRelease { wait, .. }
        | Advice::AddBetween { step: wait, .. }) = &self.fix.advice
        else {
            return;
        };
        let wait = Insertion { instruction: Some(instruction), ..wait.clone() };
        existing.iter().for_each(|existing| self.mention_wait(existing));
        self.set_fix(Advice::WaitWithCount { wait, existing, access, deadline });
        self.slack = slack;
        if self.slack > Some(0) && self.grade == Grade::Observed {
            self.grade = Grade::Possible;
        }
    }

    /// A race has its barrier to go by, and a register only the wait.
    fn mention_wait(&mut self, wait: &Site) {
        if self.kind == Kind::RegisterHazard {
            let (part, label) = (Role::WeakWait, "this wait leaves it outstanding".into());
            let site = wait.clone();
            self.sites.push(Mention {
                role: part.name(),
                part,
                site,
                label,
                when: None,
                ..self.sites[0].clone()
            });
        }
    }
}
