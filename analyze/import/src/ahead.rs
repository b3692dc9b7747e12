//! Has another thread unpack and split a long file, while the reader's own takes in what is ready.

use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;

/// Most files end within this many blocks, and get no thread.
const BLOCKS_ALONE: usize = 3;

const BLOCKS_AHEAD: usize = 4;

/// The items of an iterator over blocks.
pub struct Ahead<I: Iterator> {
    alone: Option<(I, usize)>,
    worker: Option<(Receiver<I::Item>, JoinHandle<()>)>,
}

impl<I: Iterator> Ahead<I> {
    pub fn new(blocks: I) -> Self {
        Self { alone: Some((blocks, 0)), worker: None }
    }
}

impl<I: Iterator<Item: Send> + Send + 'static> Iterator for Ahead<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        rcap_interrupt::checkpoint();
        if let Some((mut blocks, _)) = self.alone.take_if(|(_, taken)| *taken == BLOCKS_ALONE) {
            let (sender, receiver) = sync_channel(BLOCKS_AHEAD);
            // It ends with the file, or once the reader is gone.
            let worker = std::thread::spawn(move || _ = blocks.try_for_each(|block| sender.send(block)));
            self.worker = Some((receiver, worker));
        }
        if let Some((blocks, taken)) = &mut self.alone {
            *taken += 1;
            return blocks.next();
        }
        self.worker.as_ref()?.0.recv().ok().or_else(|| {
            // A panic must not pass for the end of the file.
            self.worker.take()?.1.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            None
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_comes_in_order() {
        (0..20).for_each(|count| assert!(Ahead::new(0..count).eq(0..count)));
    }

    #[test]
    #[should_panic(expected = "a bug")]
    fn a_panic_is_no_end() {
        Ahead::new((0..9).inspect(|&block| assert!(block < 7, "a bug"))).for_each(drop);
    }
}
