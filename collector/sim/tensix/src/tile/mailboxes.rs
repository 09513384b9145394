//! The mailboxes between a tile's cores.
//!
//! Invariant: one writer has at most [`MAILBOX_WORDS`] unread words, to whichever readers.

use std::collections::VecDeque;

use trace_formats::Op;

use super::agents::{Attempt, Stop};
use crate::arch::{CoreId, MAILBOX_WORDS};
use crate::memory::Word;
use crate::trace::{Issuer, SyncObject, TileName, Tracer};

struct Message {
    to: CoreId,
    value: Word,
}

pub struct Mailboxes {
    tile: TileName,
    by_writer: [VecDeque<Message>; 5],
}

impl Mailboxes {
    pub fn new(tile: TileName) -> Self {
        Self { tile, by_writer: Default::default() }
    }

    pub fn has_message(&self, from: CoreId, to: CoreId) -> bool {
        self.by_writer[from.index()].iter().any(|message| message.to == to)
    }

    pub fn send(
        &mut self,
        tracer: &mut Tracer,
        who: Issuer,
        from: CoreId,
        to: CoreId,
        value: Word,
    ) -> Attempt {
        let mailbox = SyncObject::Mailbox { from, to };
        let messages = &mut self.by_writer[from.index()];
        debug_assert!(messages.len() <= MAILBOX_WORDS);
        if messages.len() == MAILBOX_WORDS {
            return Err(Stop::Wait(mailbox, Some(Op::Send)));
        }
        messages.push_back(Message { to, value });
        let object = tracer.object(self.tile, mailbox);
        tracer.signal(who.labelled("mailbox_write"), object, Op::Send, None);
        Ok(())
    }

    pub fn receive(
        &mut self,
        tracer: &mut Tracer,
        who: Issuer,
        from: CoreId,
        to: CoreId,
    ) -> Attempt<Word> {
        let mailbox = SyncObject::Mailbox { from, to };
        let messages = &mut self.by_writer[from.index()];
        let oldest = messages.iter().position(|message| message.to == to);
        let message = oldest.and_then(|position| messages.remove(position));
        let message = message.ok_or(Stop::Wait(mailbox, Some(Op::Receive)))?;
        let object = tracer.object(self.tile, mailbox);
        tracer.wait(who.labelled("mailbox_read"), object, Op::Receive);
        Ok(message.value)
    }
}
