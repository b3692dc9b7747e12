//! The scheduler against seeded random programs, on a model of a GPU that moves on between any two of its steps.

use std::cell::RefCell;
use std::ops::Range;

use fastrand::Rng;

use super::*;

const SEEDS: u64 = 400;
const TIMEOUT_NS: u64 = 3_000_000;
const LONGEST_PAUSE_NS: u64 = 15_000;
const LONGEST_REPLAY_NS: u64 = 300_000;
const LONGEST_SLIP_NS: u64 = 5 * GATE_SETTLE_NS;
/// For a few steps, a replay that cannot be cancelled, and a dispatch that is slow to pass its gate.
const SLACK_NS: u64 = 12 * LONGEST_PAUSE_NS + LONGEST_REPLAY_NS + LONGEST_SLIP_NS;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Exclusive,
    Concurrent,
    Collective,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Queued,
    Waiting,
    /// It found the shared gate open, and will say so at this time.
    Passing(u64),
    Running,
    Finished,
}

/// Its index among all of them stands for its kernel.
struct Dispatch {
    queue: QueueId,
    kind: Kind,
    duration_ns: u64,
    /// A dispatch on another queue, before whose start this one cannot end.
    partner: Option<usize>,
    stage: Stage,
    arrived_ns: u64,
    ran_ns: Range<u64>,
    is_granted: bool,
    /// What the scheduler's owner knows.
    seen: Option<(Stage, u64)>,
    collected: Option<Option<Invalid<usize>>>,
}

/// Another profiled process, which takes the lock or runs announced kernels now and then.
#[derive(Default)]
struct OtherProcess {
    ours: Option<Hold>,
    holds_until_ns: u64,
    is_announced: bool,
    kernels_ns: Vec<Range<u64>>,
    now_ns: u64,
}

impl ProcessLock for RefCell<OtherProcess> {
    fn try_acquire(&self, hold: Hold) -> bool {
        let mut lock = self.borrow_mut();
        let is_free = lock.now_ns >= lock.holds_until_ns;
        if is_free {
            lock.ours = lock.ours.max(Some(hold));
        }
        is_free
    }

    fn release(&self) {
        self.borrow_mut().ours = None;
    }

    fn downgrade(&self) {
        assert!(self.borrow_mut().ours.replace(Hold::Shared) == Some(Hold::Exclusive));
    }

    fn release_all(&self) {
        self.release();
    }

    fn has_foreign_kernel(&self) -> bool {
        self.borrow().is_announced
    }

    fn is_wanted_elsewhere(&self, now_ns: u64) -> bool {
        now_ns.is_multiple_of(50)
    }

    fn is_pending(&self) -> bool {
        false
    }

    fn stop_waiting(&self) {}
    fn announce_kernel(&self) {}
    fn announced_kernel_ended(&self) {}
    fn withdraw_announcement(&self) {}
}

struct World {
    rng: Rng,
    now_ns: u64,
    dispatches: Vec<Dispatch>,
    gate_is_open: bool,
    other: RefCell<OtherProcess>,
    has_other_process: bool,
    replay_until_ns: u64,
    stop_ns: u64,
    late_slips: u32,
}

impl Surroundings<usize> for World {
    fn timeout_ns(&self, _holder: Option<usize>) -> u64 {
        TIMEOUT_NS
    }

    fn cancel_replays(&self) -> bool {
        self.now_ns >= self.replay_until_ns
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (queues, mut dispatches) = (rng.u32(1..=4), Vec::<Dispatch>::new());
        let kinds = &[Kind::Exclusive, Kind::Concurrent, Kind::Exclusive, Kind::Collective][..rng.usize(1..=4)];
        for index in 0..40 {
            let queue = QueueId(rng.u32(0..queues));
            // Neighbours that wait for each other would get through without a profiler.
            let can_pair = |last: &&mut Dispatch| last.queue != queue && last.partner.is_none();
            let partner = dispatches.last_mut().filter(can_pair).filter(|_| rng.u8(..12) == 0).map(|last| {
                last.partner = Some(index);
                index - 1
            });
            dispatches.push(Dispatch {
                queue,
                kind: kinds[rng.usize(..kinds.len())],
                duration_ns: if rng.u8(..30) == 0 { 2 * TIMEOUT_NS } else { rng.u64(1000..200_000) },
                partner,
                stage: Stage::Queued,
                arrived_ns: 0,
                ran_ns: 0..0,
                is_granted: false,
                seen: None,
                collected: None,
            });
        }
        Self {
            now_ns: GATE_SETTLE_NS,
            dispatches,
            gate_is_open: false,
            other: RefCell::default(),
            has_other_process: rng.bool(),
            replay_until_ns: 0,
            stop_ns: if rng.u8(..3) == 0 { rng.u64(..2 * TIMEOUT_NS) } else { u64::MAX },
            late_slips: 0,
            rng,
        }
    }

    /// Lets some time pass.
    fn advance(&mut self) {
        self.now_ns += self.rng.u64(1..LONGEST_PAUSE_NS);
        self.advance_other_process();
        let (now_ns, mut busy_queues) = (self.now_ns, Vec::new());
        for index in 0..self.dispatches.len() {
            let Dispatch { queue, stage, partner, .. } = self.dispatches[index];
            if stage == Stage::Finished || busy_queues.contains(&queue) {
                continue;
            }
            busy_queues.push(queue);
            let may_end = partner.is_none_or(|other| self.dispatches[other].ran_ns.start != 0);
            let dispatch = &mut self.dispatches[index];
            dispatch.stage = match (stage, dispatch.kind) {
                (Stage::Queued, Kind::Collective) => Stage::Running,
                (Stage::Queued, _) => {
                    dispatch.arrived_ns = now_ns;
                    Stage::Waiting
                }
                (Stage::Waiting, Kind::Exclusive) if dispatch.is_granted => Stage::Running,
                (Stage::Waiting, Kind::Concurrent) if self.gate_is_open => {
                    Stage::Passing(now_ns + if self.rng.u8(..6) == 0 { LONGEST_SLIP_NS } else { 0 })
                }
                (Stage::Passing(until_ns), _) if now_ns >= until_ns => {
                    self.late_slips += u32::from(self.other.borrow().ours == Some(Hold::Exclusive));
                    Stage::Running
                }
                (Stage::Running, _) if may_end && now_ns >= dispatch.ran_ns.start + dispatch.duration_ns => {
                    dispatch.ran_ns.end = now_ns;
                    Stage::Finished
                }
                _ => stage,
            };
            if stage != Stage::Running && dispatch.stage == Stage::Running {
                dispatch.ran_ns = now_ns..u64::MAX;
            }
        }
    }

    fn advance_other_process(&mut self) {
        let (other, now_ns) = (self.other.get_mut(), self.now_ns);
        other.now_ns = now_ns;
        let is_idle = other.kernels_ns.last().is_none_or(|last| last.end <= now_ns);
        // An announcement is withdrawn only under the main lock.
        other.is_announced &= !is_idle || other.ours == Some(Hold::Exclusive);
        if self.has_other_process && is_idle && self.rng.u16(..300) == 0 {
            let end_ns = now_ns + self.rng.u64(1000..2 * TIMEOUT_NS);
            if self.rng.bool() {
                other.is_announced = true;
            } else if other.ours.is_none() {
                other.holds_until_ns = end_ns;
            } else {
                return;
            }
            other.kernels_ns.push(now_ns..end_ns);
        }
    }

    fn look(&mut self, snapshot: &mut QueueSnapshot<usize>) {
        snapshot.begin(self.now_ns, self.now_ns >= self.stop_ns);
        let is_over = |dispatch: &&Dispatch| {
            dispatch.is_granted && dispatch.collected.is_none() && dispatch.stage == Stage::Finished
        };
        let finished = self.dispatches.iter().filter(is_over);
        snapshot.finished.extend(finished.map(|done| Finished {
            queue: done.queue,
            at: Some(Tick(done.ran_ns.end)),
            is_last: true,
        }));
        self.advance();
        for (kernel, dispatch) in self.dispatches.iter_mut().enumerate().filter(|(_, dispatch)| !dispatch.is_granted) {
            let stage = if let Stage::Passing(_) = dispatch.stage { Stage::Waiting } else { dispatch.stage };
            let (queue, before) = (dispatch.queue, dispatch.seen.map(|(stage, _)| stage));
            if before != Some(stage) {
                dispatch.seen = Some((stage, snapshot.now_ns));
                if before != Some(Stage::Running) && matches!(stage, Stage::Running | Stage::Finished) {
                    snapshot.started.push(Started { queue, kernel, at: Tick(dispatch.ran_ns.start) });
                }
            }
            let seen = Seen { queue, kernel, since_ns: dispatch.seen.unwrap().1 };
            match (stage, dispatch.kind) {
                (Stage::Waiting, Kind::Exclusive) => snapshot.waiting.push(seen),
                (Stage::Waiting, _) => snapshot.add_waiting_concurrent(seen.since_ns),
                (Stage::Running, Kind::Concurrent) => snapshot.add_running_concurrent(seen),
                (Stage::Running, _) => snapshot.add_running_collective(seen),
                _ => {}
            }
        }
    }

    fn carry_out(&mut self, action: Action<usize>) {
        let mut uncollected =
            self.dispatches.iter_mut().filter(|it| it.kind == Kind::Exclusive && it.collected.is_none());
        match action {
            Action::OpenSharedGate | Action::CloseSharedGate => {
                self.gate_is_open = matches!(action, Action::OpenSharedGate);
                assert!(!self.gate_is_open || self.cancel_replays(), "the gate was opened during a replay");
            }
            Action::Grant { queue, is_alone } => {
                let dispatch = uncollected.find(|dispatch| dispatch.queue == queue).unwrap();
                assert!(dispatch.stage == Stage::Waiting && !dispatch.is_granted);
                assert!(self.now_ns >= self.replay_until_ns, "a dispatch was granted the GPU during a replay");
                dispatch.is_granted = true;
                if is_alone && self.rng.u8(..4) == 0 {
                    self.replay_until_ns = self.now_ns + dispatch.duration_ns.min(LONGEST_REPLAY_NS);
                }
            }
            Action::Collect { queue, invalid } => {
                let dispatch = uncollected.find(|dispatch| dispatch.queue == queue).unwrap();
                assert!(dispatch.stage == Stage::Finished);
                dispatch.collected = Some(invalid);
            }
            Action::NoteTimeout(kernel) => assert!(self.dispatches[kernel].kind != Kind::Collective),
        }
    }

    /// Runs the program to its end, and calls `check` after each step.
    fn run(seed: u64, mut check: impl FnMut(&Self)) -> Self {
        let (mut world, mut scheduler) = (Self::new(seed), Scheduler::new(seed.is_multiple_of(2)));
        let (mut snapshot, mut actions) = (QueueSnapshot::default(), Vec::new());
        let is_open = |it: &Dispatch| it.stage != Stage::Finished || (it.is_granted && it.collected.is_none());
        while world.dispatches.iter().any(is_open) {
            assert!(world.now_ns < 200 * TIMEOUT_NS, "seed {seed} hangs");
            world.look(&mut snapshot);
            scheduler.step(&snapshot, &world.other, &world, &mut actions);
            world.advance();
            actions.drain(..).for_each(|action| world.carry_out(action));
            check(&world);
        }
        world
    }

    /// Since when each dispatch that is at a shut gate has been there.
    fn waiting_since_ns(&self) -> impl Iterator<Item = u64> {
        let is_held = |it: &&Dispatch| it.stage == Stage::Waiting && !it.is_granted;
        self.dispatches.iter().filter(is_held).map(|dispatch| dispatch.arrived_ns)
    }
}

#[test]
fn no_count_marked_ok_overlaps_anything() {
    let (mut ok, mut overlapped, mut released, mut foreign, mut late_slips) = (0, 0, 0, 0, 0);
    for seed in 0..SEEDS {
        let world = World::run(seed, |_| {});
        late_slips += world.late_slips;
        for (index, dispatch) in world.dispatches.iter().enumerate() {
            match dispatch.collected {
                None => {}
                Some(Some(Invalid::OverlappedBy(_))) => overlapped += 1,
                Some(Some(Invalid::Released(_))) => released += 1,
                Some(Some(Invalid::OverlappedByProcess)) => foreign += 1,
                // After a stop nothing is recorded.
                Some(None) if dispatch.ran_ns.end >= world.stop_ns => {}
                Some(None) => {
                    ok += 1;
                    let ours = world.dispatches.iter().enumerate().filter(|&(other, _)| other != index);
                    let theirs = world.other.borrow().kernels_ns.clone();
                    for other in ours.map(|(_, other)| &other.ran_ns).chain(&theirs) {
                        let is_apart = other.end <= dispatch.ran_ns.start || dispatch.ran_ns.end <= other.start;
                        assert!(is_apart, "seed {seed}: {:?} is marked ok beside {other:?}", dispatch.ran_ns);
                    }
                }
            }
        }
    }
    // The programs reach every case, with dispatches that slip through a closing gate among them.
    let reached = [ok, overlapped, released, foreign, late_slips];
    assert!(ok > 1000 && reached.iter().all(|&times| times >= 10), "{reached:?}");
}

#[test]
fn every_waiting_dispatch_is_released_by_its_timeout() {
    let mut longest_ns = 0;
    for seed in 0..SEEDS {
        World::run(seed, |world| {
            let waited_ns = world.now_ns - world.waiting_since_ns().min().unwrap_or(world.now_ns);
            assert!(waited_ns < TIMEOUT_NS + SLACK_NS, "seed {seed}: a dispatch has waited for {waited_ns} ns");
            longest_ns = longest_ns.max(waited_ns);
        });
    }
    assert!(longest_ns > TIMEOUT_NS - SLACK_NS, "no dispatch came near its time-out");
}

#[test]
fn after_a_stop_every_gate_is_open() {
    let mut steps_checked = 0;
    for seed in 0..SEEDS {
        World::run(seed, |world| {
            if world.now_ns > world.stop_ns.saturating_add(SLACK_NS) {
                // An exclusive dispatch's own gate is opened as soon as it is seen there.
                let is_recent = |since_ns| world.now_ns - since_ns < 6 * LONGEST_PAUSE_NS;
                assert!(world.gate_is_open && world.waiting_since_ns().all(is_recent), "seed {seed}");
                assert!(world.other.borrow().ours.is_none(), "seed {seed}: other processes are kept waiting");
                steps_checked += 1;
            }
        });
    }
    assert!(steps_checked > 1000);
}
