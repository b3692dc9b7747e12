//! One look at all queues of a GPU, which is all that the scheduler knows of it.

/// A queue's id in the capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueId(pub u32);

/// A time on the GPU's own clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(pub u64);

/// A dispatch of the kernel `K`, and since when it has been seen in its present stage.
#[derive(Clone, Copy, Debug)]
pub struct Seen<K> {
    pub queue: QueueId,
    pub kernel: K,
    pub since_ns: u64,
}

/// A dispatch that has started without a grant.
#[derive(Clone, Copy, Debug)]
pub struct Started<K> {
    pub queue: QueueId,
    pub kernel: K,
    pub at: Tick,
}

/// A grant under which the counters of one or more dispatches have been read.
#[derive(Clone, Copy, Debug)]
pub struct Finished {
    pub queue: QueueId,
    /// Unknown if the GPU left no timestamp, or the kernel was run again afterwards.
    pub at: Option<Tick>,
    /// Whether that ends the grant. It may cover several dispatches that follow each other.
    pub is_last: bool,
}

#[derive(Debug)]
pub struct QueueSnapshot<K> {
    /// Read before anything else.
    pub now_ns: u64,
    pub is_stopped: bool,
    /// Read before the queues, so that they show everything that started before these finished.
    pub finished: Vec<Finished>,
    /// The exclusive dispatches at their gates.
    pub waiting: Vec<Seen<K>>,
    /// Since when a concurrent dispatch has been at the shared gate.
    pub concurrent_waiting_since_ns: Option<u64>,
    pub oldest_running_concurrent: Option<Seen<K>>,
    pub oldest_running_collective: Option<Seen<K>>,
    /// Since the last snapshot.
    pub started: Vec<Started<K>>,
}

impl<K> Default for QueueSnapshot<K> {
    fn default() -> Self {
        Self {
            now_ns: 0,
            is_stopped: false,
            finished: Vec::new(),
            waiting: Vec::new(),
            concurrent_waiting_since_ns: None,
            oldest_running_concurrent: None,
            oldest_running_collective: None,
            started: Vec::new(),
        }
    }
}

impl<K> QueueSnapshot<K> {
    /// Empties it for the next look, keeping its allocations.
    pub fn begin(&mut self, now_ns: u64, is_stopped: bool) {
        self.now_ns = now_ns;
        self.is_stopped = is_stopped;
        self.finished.clear();
        self.waiting.clear();
        self.concurrent_waiting_since_ns = None;
        self.oldest_running_concurrent = None;
        self.oldest_running_collective = None;
        self.started.clear();
    }

    pub fn add_waiting_concurrent(&mut self, since_ns: u64) {
        let oldest_ns = self.concurrent_waiting_since_ns.get_or_insert(since_ns);
        *oldest_ns = since_ns.min(*oldest_ns);
    }

    pub fn add_running_concurrent(&mut self, dispatch: Seen<K>) {
        keep_older(&mut self.oldest_running_concurrent, dispatch);
    }

    pub fn add_running_collective(&mut self, dispatch: Seen<K>) {
        keep_older(&mut self.oldest_running_collective, dispatch);
    }
}

fn keep_older<K>(oldest: &mut Option<Seen<K>>, dispatch: Seen<K>) {
    if oldest.as_ref().is_none_or(|oldest| dispatch.since_ns < oldest.since_ns) {
        *oldest = Some(dispatch);
    }
}
