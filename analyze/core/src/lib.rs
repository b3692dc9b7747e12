//! Analysis of AMD GPU profiles, without polars. The stable API is that of `rcap-analyze`, which is built on this
//! crate; whatever that does not re-export may change in any release.
//!
//! - A [`Store`](store::Store) holds the opened inputs. It never changes, and threads can share it.
//! - A [`View`](view::View) is a store and a filter. Making another reads no file again.
//! - A query is a function of a [`Scan`](view::Scan), one reading of a view. [`View::query`](view::View::query) runs
//!   it, and returns its result with the messages that it raised.
//!
//! ```no_run
//! use std::sync::Arc;
//! use rcap_analyze_core::store::{Options, Store};
//! use rcap_analyze_core::summary;
//! use rcap_analyze_core::view::{Filter, View};
//!
//! let store = Arc::new(Store::open(&["run.rcap"], &Options::default())?);
//! let view = View::new(store, Filter::default())?;
//! let answer = view.query(|scan| summary::summarise(scan, 8));
//! println!("{} kernels, {} messages", answer.value.kernels.len(), answer.messages.len());
//! # Ok::<(), rcap_analyze_core::error::Error>(())
//! ```
//!
//! `Cargo.toml` lists the modules' layers.

#![forbid(unsafe_code)]
#![deny(missing_docs)]

pub mod column;
pub mod diff;
mod durations;
pub mod error;
pub mod explain;
pub mod finding;
pub mod group;
pub mod health;
pub mod info;
pub mod isa;
pub mod kernel;
pub mod message;
pub mod metrics;
pub mod occupancy;
pub mod ranks;
pub mod records;
pub mod source;
pub mod store;
pub mod summary;
pub mod table;
pub mod text;
pub mod timeline;
pub mod verdict;
pub mod view;
