//! The one rule by which passwords, tokens and keys are masked. The [`Writer`](crate::Writer) applies it to what it
//! stores, and a [`Capture`](crate::Capture) to what earlier releases stored.
//!
//! A secret is known by the name that it is given to, by its place in a URL, or by its own shape.
//!
//! ```
//! let mut command = ["serve", "--api-key", "abc123", "--max-tokens", "100"].map(String::from);
//! rcap_format::secrets::mask_command(&mut command);
//! assert_eq!(command.join(" "), "serve --api-key *** --max-tokens 100");
//! ```

mod names;
mod scan;
mod shapes;

use std::ops::Range;

use crate::Metadata;

/// What stands in the place of a secret.
pub const MASK: &str = "***";

/// Masks the secrets among a program's arguments.
pub fn mask_command(arguments: &mut [String]) {
    let joined = arguments.join(scan::BETWEEN_ARGUMENTS);
    let found = scan::find(&joined);
    let mut start = 0;
    for argument in arguments {
        let end = start + argument.len();
        *argument = replace(&joined, start..end, &found);
        start = end + scan::BETWEEN_ARGUMENTS.len();
    }
}

/// A text, such as a line of a script or a URL, with its secrets masked.
pub fn masked(text: &str) -> String {
    replace(text, 0..text.len(), &scan::find(text))
}

/// The value of an environment variable, with its secrets masked.
pub fn masked_variable(name: &str, value: &str) -> String {
    if names::is_secret_variable(name) { MASK.into() } else { masked(value) }
}

/// `part` of `text`, with a mask for each stretch of `found` that reaches into it. Those are in order and apart.
fn replace(text: &str, part: Range<usize>, found: &[Range<usize>]) -> String {
    let (mut result, mut done) = (String::new(), part.start);
    let first = found.partition_point(|secret| secret.end <= part.start);
    for secret in found[first..].iter().take_while(|secret| secret.start < part.end && !part.is_empty()) {
        result.extend([&text[done..secret.start.max(done)], MASK]);
        done = secret.end.min(part.end);
    }
    result + &text[done..part.end]
}

/// The program's own texts are many, and `key=3` is an ordinary name for a range. So only those with a URL are searched.
fn has_url(text: &str) -> bool {
    text.contains("://")
}

/// Whether [`mask_metadata`] could change anything.
pub(crate) fn may_be_in(metadata: &Metadata) -> bool {
    metadata.run.is_some()
        || !(metadata.processes.is_empty() && metadata.code_objects.is_empty() && metadata.notes.is_empty())
        || metadata.texts.values().chain(metadata.ranges.values().map(|range| &range.name)).any(|text| has_url(text))
}

pub(crate) fn mask_metadata(metadata: &mut Metadata) {
    if let Some(run) = &mut metadata.run {
        mask_command(&mut run.command);
        run.environment.iter_mut().for_each(|(name, value)| *value = masked_variable(name, value));
    }
    // An imported process is named after the first word of its command, which may be an assignment.
    let programs = metadata.processes.values_mut().map(|process| &mut process.name);
    let uris = metadata.code_objects.values_mut().filter_map(|code| code.uri.as_mut());
    let ranges = metadata.ranges.values_mut().map(|range| &mut range.name);
    let notes = metadata.notes.iter_mut().map(|note| &mut note.text);
    let with_urls = metadata.texts.values_mut().chain(ranges).chain(notes).filter(|text| has_url(text));
    programs.chain(uris).chain(with_urls).for_each(|text| *text = masked(text));
}
