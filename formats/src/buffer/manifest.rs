//! The names and tables that a debug buffer's numbers refer to.

use serde::{Deserialize, Serialize};

use crate::{Header, Memory, ObjectKind, Queue, Site};

/// JSON that lies in a debug buffer or beside its dump. Everything in it may be left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Manifest {
    /// What [`Layout::manifest_id`](super::Layout::manifest_id) must be, if that is not 0.
    pub id: u32,
    /// The header of the trace. The collector adds what the control block says.
    pub header: Header,
    /// What reports call a group, before its number.
    pub group: Option<String>,
    /// What reports call a domain, before its number.
    pub domain: Option<String>,
    /// What reports call an agent, before its number.
    pub agent: Option<String>,
    /// Whole names for the first agents of each domain.
    pub agents: Vec<String>,
    /// The memories that each domain has.
    pub memories: Vec<Memory>,
    /// The queues, by number.
    pub queues: Vec<Queue>,
    /// Names and starting states of objects.
    pub objects: Vec<ManifestObject>,
    /// The sites, by number.
    pub sites: Vec<Site>,
    /// The source files, by number.
    pub files: Vec<String>,
    /// The instructions whose operands are recorded, by number.
    pub instructions: Vec<ManifestInstruction>,
}

/// A PTX `wgmma` or `tcgen05` instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ManifestInstruction {
    /// The whole instruction, with its semicolon.
    pub text: String,
    /// The registers in it whose values an entry holds, in their order there.
    pub operands: Vec<String>,
}

impl ManifestInstruction {
    /// The instruction `text`, whose entries hold the values of `operands`.
    pub fn new(text: impl Into<String>, operands: Vec<String>) -> Self {
        Self { text: text.into(), operands }
    }
}

/// The name and starting state of one object in every domain, or of all objects of a kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ManifestObject {
    /// Its state at the start. A barrier's members count within the domain.
    pub kind: ObjectKind,
    /// Its number. With none, this stands for every object of the kind that has no entry of its
    /// own.
    #[serde(default)]
    pub number: Option<u32>,
    /// Its name, or with no number the word before each object's number.
    #[serde(default)]
    pub name: Option<String>,
}

impl ManifestObject {
    /// The default for all objects of a kind.
    pub fn new(kind: ObjectKind) -> Self {
        Self { kind, number: None, name: None }
    }
}
