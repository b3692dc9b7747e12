//! The commands that are about the GPUs rather than a program.
