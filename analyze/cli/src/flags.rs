//! The flags that several commands share.

use std::path::PathBuf;

use rcap_analyze::{Numbers, Options, TimeWindow};
use regex::Regex;

/// What every command takes: the filters, and how formulas are read.
#[derive(clap::Args, Default)]
pub struct Common {
    /// Keep only kernels whose name this matches; may be repeated
    #[arg(long, value_name = "REGEX", help_heading = "Filters")]
    kernel: Vec<Regex>,
    /// Leave out kernels whose name this matches; may be repeated
    #[arg(long, value_name = "REGEX", help_heading = "Filters")]
    exclude_kernel: Vec<Regex>,
    /// Keep only these launches of each kernel, from 1, such as 2-3,7 or 10-
    #[arg(long, value_name = "LIST", help_heading = "Filters")]
    launches: Option<Numbers>,
    /// Keep only what was launched inside this roctx range; may be repeated
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    range: Vec<String>,
    /// Keep only these GPUs, such as 0 or 0-3
    #[arg(long, value_name = "LIST", help_heading = "Filters")]
    gpu: Option<Numbers>,
    /// Keep only these ranks, such as 0-7,64
    #[arg(long, value_name = "LIST", help_heading = "Filters")]
    rank: Option<Numbers>,
    /// Keep only what overlaps this stretch from the run's start, such as 1.5s..2s
    #[arg(long, value_name = "FROM..TO", help_heading = "Filters")]
    time: Option<TimeWindow>,
    /// Read more definitions, in any of AMD's layouts or ours; may be repeated
    #[arg(long, value_name = "FILE", help_heading = "Formulas")]
    defs: Vec<PathBuf>,
    /// Replace a GPU property, such as num_xcd=8; may be repeated
    #[arg(long = "const", value_name = "NAME=VALUE", value_delimiter = ',', help_heading = "Formulas")]
    #[arg(value_parser = rcap_expr::Constants::parse_assignment)]
    constants: Vec<(String, f64)>,
    /// What dividing by zero gives; AMD's tools give zero
    #[arg(long, value_enum, default_value_t, value_name = "RESULT", help_heading = "Formulas")]
    div_zero: DivZero,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum DivZero {
    #[default]
    Null,
    Zero,
}

/// The metrics to show.
#[derive(clap::Args, Default)]
pub struct MetricFlags {
    /// Counters or metrics [default: those that were collected]
    #[arg(short = 'm', long = "metrics", value_name = "NAME,...")]
    names: Vec<String>,
    /// A metric of your own, such as 'misses=TCC_MISS/SQ_WAVES'; may be repeated
    #[arg(short = 'e', long = "expr", value_name = "NAME=FORMULA", value_parser = formula)]
    formulas: Vec<(String, String)>,
}

pub fn formula(text: &str) -> Result<(String, String), &'static str> {
    // In a bare formula, the first `=` is that of a `select`.
    let parts = text.split_once('=').filter(|(name, _)| !name.trim().is_empty() && !name.contains('('));
    parts.map(|(name, formula)| (name.trim().to_owned(), formula.trim().to_owned())).ok_or("expected NAME=FORMULA")
}

impl MetricFlags {
    pub fn of_formulas(formulas: Vec<(String, String)>) -> Self {
        Self { names: Vec::new(), formulas }
    }

    /// The names of `-m`, then those of `-e`; `None` if neither was given.
    pub fn names(&self) -> Option<Vec<String>> {
        let listed = self.names.iter().flat_map(|list| split_names(list));
        let names = listed.chain(self.formulas.iter().map(|(name, _)| name.as_str())).map(str::to_owned);
        (!self.names.is_empty() || !self.formulas.is_empty()).then(|| names.collect())
    }
}

/// Splits at commas and blanks, but not within `accumulate(X,HIGH_RES)`.
fn split_names(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let separates = move |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    list.split(separates).filter(|name| !name.is_empty())
}

impl Common {
    pub fn options(&self, metrics: &MetricFlags) -> Options {
        let mut options = Options::default();
        options.filter.kernels = self.kernel.clone();
        options.filter.excluded_kernels = self.exclude_kernel.clone();
        options.filter.launches = self.launches.clone();
        options.filter.ranges = self.range.clone();
        options.filter.gpus = self.gpu.clone();
        options.filter.ranks = self.rank.clone();
        options.filter.time = self.time;
        options.definition_files = self.defs.clone();
        options.formulas = metrics.formulas.clone();
        options.constants = self.constants.clone();
        options.zero_on_division_by_zero = self.div_zero == DivZero::Zero;
        options
    }
}
