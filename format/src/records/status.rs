/// What became of a dispatch, a copy or a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// It completed, with whatever counters were asked of it.
    #[default]
    Ok,
    /// It was submitted and not seen to complete.
    Unfinished,
    /// Counters were asked for and not obtained, or cannot be trusted.
    Unmeasured,
}

impl Status {
    /// The word that tables show.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Unfinished => "unfinished",
            Self::Unmeasured => "unmeasured",
        }
    }

    #[inline]
    pub(crate) fn from_code(code: u64) -> Self {
        match code {
            0 => Self::Ok,
            1 => Self::Unfinished,
            _ => Self::Unmeasured,
        }
    }
}
