//! What did not end well: the program, or single dispatches.

use rcap_format::{QueueId, Status};

use crate::text::{count, counted, short_name};
use crate::{Aggregate, Dataset, GpuKey, Group, Message, ProcessKey, TextKey};

/// A job that hangs does so on every rank.
const MOST_QUEUES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Trouble {
    Unfinished(ProcessKey, GpuKey, Option<QueueId>),
    Unmeasured(Option<TextKey>),
    EndsBeforeItStarts,
}

impl Dataset {
    /// Names a program that failed, each queue's oldest unfinished dispatch, and the dispatches left unmeasured.
    pub fn endings(&self) -> Vec<Message> {
        let mut troubles = self.pool(1, &self.probe(&[]), Aggregate::Mean, |row| match row.status {
            Status::Ok => (row.time.is_some() && row.duration_ns.is_none()).then_some(Trouble::EndsBeforeItStarts),
            Status::Unfinished => Some(Trouble::Unfinished(row.process, row.gpu, row.queue)),
            _ => Some(Trouble::Unmeasured(row.reason)),
        });
        troubles.sort_by_key(|(_, group)| (group.first.process, group.first.id));
        let (mut messages, mut queues) = (Vec::from_iter(self.exit()), 0);
        for (trouble, group) in &troubles {
            let (amount, kernel) =
                (counted(group.dispatches, "dispatch"), short_name(self.kernel_name(group.first.kernel)));
            queues += usize::from(matches!(trouble, Trouble::Unfinished(..)));
            messages.push(Message::warning(match trouble {
                Trouble::Unfinished(..) if queues > MOST_QUEUES => continue,
                Trouble::Unfinished(..) => format!(
                    "{amount} unfinished on {}; probably running was the oldest, {kernel} (dispatch {})",
                    self.place(group),
                    group.first.id.0,
                ),
                Trouble::Unmeasured(reason) => {
                    let reason = reason.map_or("no reason was recorded", |reason| &self[reason]);
                    format!("{amount} unmeasured, the first being {kernel}: {reason}")
                }
                Trouble::EndsBeforeItStarts => {
                    format!("the end lies before the start for {amount}, the first being {kernel}")
                }
            }));
        }
        if queues > MOST_QUEUES {
            let more = count((queues - MOST_QUEUES) as u64);
            messages.push(Message::warning(format!(
                "{more} more queues have unfinished dispatches; choose some with --rank"
            )));
        }
        messages
    }

    fn place(&self, group: &Group) -> String {
        let (row, process) = (&group.first, &self[group.first.process].facts);
        let owner = process.rank.map(|rank| format!("rank {rank}")).or(process.pid.map(|pid| format!("pid {pid}")));
        let parts = [
            Some(row.queue.map_or("a queue".to_owned(), |queue| format!("queue {}", queue.0))),
            self[row.gpu].agent.gpu.map(|gpu| format!("GPU {gpu}")),
            owner.filter(|_| self.processes().count() > 1),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    fn exit(&self) -> Option<Message> {
        self.inputs.iter().find_map(|input| {
            let end = input.capture.metadata().end.as_ref()?;
            let how = match (end.signal, end.exit_code) {
                (Some(signal), _) => format!("was ended by signal {signal}"),
                (None, Some(code)) if code != 0 => format!("exited with status {code}"),
                _ => return None,
            };
            let which = if self.inputs.len() > 1 { format!("{}: ", input.path.display()) } else { String::new() };
            Some(Message::warning(format!("{which}the program {how}")))
        })
    }
}
