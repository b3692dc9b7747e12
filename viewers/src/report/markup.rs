//! Fills in the templates. They escape every value, bar those marked `safe`: our own assets, and markup that another
//! template or the chart library made.

use std::io;
use std::sync::LazyLock;

use minijinja::value::Serde;
use minijinja::{Environment, Error, UndefinedBehavior};
use rcap_analyze_core::text;
use serde::Serialize;

static TEMPLATES: LazyLock<Result<Environment, Error>> = LazyLock::new(|| {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.add_filter("percent", text::percent);
    templates.add_global("version", env!("CARGO_PKG_VERSION"));
    templates.add_global("style", include_str!("assets/report.css"));
    templates.add_global("scripts", vec![include_str!("assets/heat.js"), include_str!("assets/report.js")]);
    templates.add_template("page.html", include_str!("templates/page.html"))?;
    templates.add_template("row.html", include_str!("templates/row.html"))?;
    templates.add_template("card.html", include_str!("templates/card.html"))?;
    templates.add_template("finding.html", include_str!("templates/finding.html"))?;
    Ok(templates)
});

pub(super) fn render(template: &str, values: &impl Serialize) -> io::Result<String> {
    let templates = TEMPLATES.as_ref().map_err(io::Error::other)?;
    templates.get_template(template).and_then(|template| template.render(Serde(values))).map_err(io::Error::other)
}
