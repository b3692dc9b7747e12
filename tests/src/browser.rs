//! Uses a page in headless Chromium, as a person would.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::web_tools;

/// One thing to do on the page. Elements are named by CSS selectors.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// Clicks an element.
    Click(&'a str),
    /// Moves the keyboard's focus to an element.
    Focus(&'a str),
    /// Presses a key, such as `ArrowDown` or `Shift+Tab`.
    Press(&'a str),
    /// Types text.
    Type(&'a str),
    /// Picks from a list the option with this label.
    Choose(&'a str, &'a str),
    /// Evaluates JavaScript, and adds its value to the results.
    Read(&'a str),
    /// Loads the page's current address again.
    Reload,
    /// Makes the system's colour scheme `light` or `dark`.
    Scheme(&'a str),
    /// Sets the window's width and height.
    Size(&'a str, &'a str),
}

impl Serialize for Step<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Click(selector) => ["click", selector, ""],
            Self::Focus(selector) => ["focus", selector, ""],
            Self::Press(key) => ["press", key, ""],
            Self::Type(text) => ["type", text, ""],
            Self::Choose(selector, label) => ["choose", selector, label],
            Self::Read(expression) => ["read", expression, ""],
            Self::Reload => ["reload", "", ""],
            Self::Scheme(name) => ["scheme", name, ""],
            Self::Size(width, height) => ["size", width, height],
        }
        .serialize(serializer)
    }
}

#[derive(Deserialize)]
struct Seen {
    values: Vec<Value>,
    errors: Vec<String>,
    requests: Vec<String>,
}

/// Opens the file `page`, takes the `steps`, and returns what the [`Step::Read`]s gave. Panics if the page logged an
/// error or asked for anything beyond its own file.
pub fn visit(page: impl AsRef<Path>, steps: &[Step]) -> Vec<Value> {
    let steps = serde_json::to_string(steps).unwrap();
    let output = web_tools::stdout(web_tools::command("browse").arg(page.as_ref()).arg(steps));
    let seen: Seen = serde_json::from_str(&output).unwrap();
    assert!(seen.errors.is_empty(), "the console shows errors: {:#?}", seen.errors);
    assert!(seen.requests.is_empty(), "the page made requests: {:#?}", seen.requests);
    seen.values
}
