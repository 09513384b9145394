//! Scopes as nested levels, and where an agent lies among them.

use trace_formats::{Agent, Scope};

/// How far a scope reaches. Each level contains those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    Domain,
    Cluster,
    Device,
    System,
}

impl From<Scope> for Level {
    #[inline]
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::Domain => Self::Domain,
            Scope::Cluster => Self::Cluster,
            Scope::Device => Self::Device,
            _ => Self::System,
        }
    }
}

/// An agent's domain, cluster and device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub domain: u32,
    cluster: u32,
    device: u32,
}

impl Place {
    pub fn of(agent: &Agent) -> Self {
        Self { domain: agent.domain, cluster: agent.cluster, device: agent.device }
    }

    /// The narrowest level that holds both.
    #[inline]
    pub fn distance(self, other: Self) -> Level {
        if self.device != other.device {
            Level::System
        } else if self.cluster != other.cluster {
            Level::Device
        } else if self.domain != other.domain {
            Level::Cluster
        } else {
            Level::Domain
        }
    }
}
