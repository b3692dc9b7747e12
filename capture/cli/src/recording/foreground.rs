//! Gives the terminal to a program that makes a process group of its own.
//!
//! Typed at a prompt, the program would lead the foreground group, and making a group would change nothing. Under rcap it
//! leaves that group, and would be stopped as soon as it read from the terminal.

use std::io::{IsTerminal, stderr, stdin, stdout};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getpid, kill_process_group};
use rustix::termios::{tcgetpgrp, tcsetpgrp};

use crate::signals;

/// Takes the terminal back when it is dropped.
pub struct Foreground {
    program: Pid,
}

impl Foreground {
    /// There is none unless the program stands in for a shell's whole job: the rest of a pipeline needs the terminal too.
    pub fn of(program: Pid) -> Option<Self> {
        let is_whole_job =
            signals::group_of(getpid()) == Some(getpid()) && stdin().is_terminal() && stdout().is_terminal();
        (is_whole_job && stderr().is_terminal()).then(|| {
            // We go on printing, and take the terminal back, from the background.
            signals::block_also(libc::SIGTTOU);
            Self { program }
        })
    }

    pub fn poll(&self) {
        let in_front = tcgetpgrp(stdin()).ok();
        if in_front == Some(getpid()) && signals::group_of(self.program) == Some(self.program) {
            if tcsetpgrp(stdin(), self.program).is_ok() {
                // It may have tried to read already.
                self.wake();
            }
        } else if in_front == Some(self.program) && self.has_stopped() {
            // Ctrl-Z has reached only the program, and the shell waits for us.
            signals::raise(libc::SIGTSTP);
            // After `fg`, a program that was woken without the terminal would be stopped again as it read.
            if tcgetpgrp(stdin()) == Ok(getpid()) {
                let _ = tcsetpgrp(stdin(), self.program);
            }
            self.wake();
        }
    }

    fn has_stopped(&self) -> bool {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        let change = rustix::process::waitid(WaitId::Pid(self.program), options).ok().flatten();
        change.is_some_and(|change| change.stopping_signal() != Some(libc::SIGTTIN))
    }

    fn wake(&self) {
        let _ = kill_process_group(self.program, Signal::CONT);
    }
}

impl Drop for Foreground {
    fn drop(&mut self) {
        if tcgetpgrp(stdin()) == Ok(self.program) {
            let _ = tcsetpgrp(stdin(), getpid());
        }
    }
}
