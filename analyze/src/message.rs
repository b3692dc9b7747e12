//! What the reader of a result should know about it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use indexmap::IndexSet;
use serde::Serialize;

/// A remark on the data or on a result.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Message {
    /// Whether data are missing or doubtful, rather than merely worth explaining.
    pub warning: bool,
    /// The remark. It may quote names from the input, which can hold any character.
    pub text: String,
}

impl Message {
    pub(crate) fn warning(text: impl Into<String>) -> Self {
        Self { warning: true, text: text.into() }
    }

    pub(crate) fn note(text: impl Into<String>) -> Self {
        Self { warning: false, text: text.into() }
    }
}

/// Collects messages from any thread, each once.
#[derive(Debug, Default)]
pub(crate) struct Log(Mutex<IndexSet<Message>>);

impl Log {
    pub fn warn(&self, text: impl Into<String>) {
        self.add(Message::warning(text));
    }

    pub fn note(&self, text: impl Into<String>) {
        self.add(Message::note(text));
    }

    pub fn add(&self, message: Message) {
        self.messages().insert(message);
    }

    pub fn all(&self) -> Vec<Message> {
        self.messages().iter().cloned().collect()
    }

    fn messages(&self) -> MutexGuard<'_, IndexSet<Message>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
