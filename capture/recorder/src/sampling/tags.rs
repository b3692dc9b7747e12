//! The tags of samples that marks and range boundaries take. The end of a range comes without its name.

use foldhash::HashMap;
use rcap_protocol::record::{Action, Boundary};

/// Past this many threads or open ranges, names are forgotten, so that memory stays flat.
const MAX_NAMES: usize = 1 << 16;

#[derive(Default)]
pub struct Tags {
    nested: HashMap<u32, Vec<String>>,
    started: HashMap<u64, String>,
    latest: HashMap<u32, String>,
    open: usize,
}

impl Tags {
    pub fn take(&mut self, boundary: Boundary, name: &str) -> Option<()> {
        if self.open.max(self.latest.len()) >= MAX_NAMES {
            *self = Self::default();
        }
        let action = Action::from_code(boundary.action)?;
        let closed = match action {
            Action::Mark => None,
            Action::Push => {
                self.nested.entry(boundary.thread).or_default().push(name.into());
                None
            }
            Action::Start => self.started.insert(boundary.id, name.into()),
            Action::Pop => self.nested.get_mut(&boundary.thread).and_then(Vec::pop),
            Action::Stop => self.started.remove(&boundary.id),
        };
        self.open += usize::from(matches!(action, Action::Push | Action::Start));
        self.open -= usize::from(closed.is_some());
        let tag = match action {
            Action::Mark => name.into(),
            Action::Push | Action::Start => format!("{name}:begin"),
            Action::Pop | Action::Stop => format!("{}:end", closed.unwrap_or_default()),
        };
        self.latest.insert(boundary.thread, tag);
        Some(())
    }

    /// The tag for a sample that this thread has just taken.
    pub fn latest(&self, thread: u32) -> Option<&str> {
        self.latest.get(&thread).map(String::as_str)
    }
}
