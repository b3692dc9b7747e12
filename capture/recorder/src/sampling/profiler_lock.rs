//! The driver's profiler lock, without which the shader's counters miss other programs.

use std::fmt;

use rcap_format::{Agent, AgentId};

use crate::Sink;

const ATTRIBUTE: &str = "profiler_lock";

/// What came of asking for the lock. A capture has it as an attribute of the GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProfilerLock {
    Held,
    Busy,
    Denied,
    Unsupported,
    /// With the system's description of the error.
    Failed(String),
}

impl ProfilerLock {
    /// From the driver's error number, or 0.
    pub(crate) fn from_error(number: i32) -> Self {
        match number {
            0 => Self::Held,
            libc::EBUSY => Self::Busy,
            libc::EPERM | libc::EACCES => Self::Denied,
            libc::EINVAL => Self::Unsupported,
            other => Self::Failed(std::io::Error::from_raw_os_error(other).to_string()),
        }
    }

    /// What a capture says of a GPU, if it was sampled.
    pub fn of(agent: &Agent) -> Option<Self> {
        let text = agent.attributes.get(ATTRIBUTE)?;
        let known = [Self::Held, Self::Busy, Self::Denied, Self::Unsupported];
        let failed = || Self::Failed(text.trim_start_matches("not held: ").to_owned());
        Some(known.into_iter().find(|state| state.to_string() == *text).unwrap_or_else(failed))
    }

    /// Stores the state, and warns of what follows if the lock is not held.
    pub(crate) fn record(&self, agent: AgentId, sink: &mut Sink) {
        const UNSEEN: &str = "The SQ and SPI counters see only programs that run under `rcap run --sample`";
        let consequence = match self {
            Self::Held => None,
            Self::Busy => Some("That profiler can change the counters under rcap; stop it and try again".into()),
            Self::Denied => Some(format!("{UNSEEN}; to count every process, run as root or with that capability")),
            Self::Unsupported | Self::Failed(_) => Some(UNSEEN.into()),
        };
        if let Some(consequence) = consequence {
            sink.warn(format!("the driver's profiler lock is {self}. {consequence}"));
        }
        sink.update_agent(agent, |agent| _ = agent.attributes.insert(ATTRIBUTE.into(), self.to_string()));
    }
}

impl fmt::Display for ProfilerLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held => f.write_str("held"),
            Self::Busy => f.write_str("not held: another profiler has it (EBUSY)"),
            Self::Denied => f.write_str("not held: it needs the capability CAP_PERFMON (EPERM)"),
            Self::Unsupported => f.write_str("not held: this driver has none"),
            Self::Failed(cause) => write!(f, "not held: {cause}"),
        }
    }
}
