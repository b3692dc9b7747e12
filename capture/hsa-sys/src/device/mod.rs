//! A GPU as a whole.
