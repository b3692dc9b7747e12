//! Architecture names, and the patterns by which catalogue files refer to them.

/// `gfx942` from `GFX942` or `gfx942:sramecc+:xnack-`.
pub(crate) fn normalise(arch: &str) -> String {
    arch.split(':').next().unwrap_or_default().trim().to_ascii_lowercase()
}

pub(crate) fn is_pattern(word: &str) -> bool {
    matches!(word, "all" | "cdna" | "rdna")
        || word.strip_prefix("gfx").is_some_and(|rest| rest.bytes().all(|c| c.is_ascii_hexdigit() || c == b'*'))
}

pub(crate) fn matches(pattern: &str, arch: &str) -> bool {
    match pattern {
        "all" => true,
        // Counter files are often shared without their agent file. A formula over CDNA's counter names holds wherever
        // those names were recorded.
        "cdna" => arch.is_empty() || arch.starts_with("gfx9"),
        "rdna" => ["gfx10", "gfx11", "gfx120"].iter().any(|family| arch.starts_with(family)),
        _ => pattern.strip_suffix('*').map_or(pattern == arch, |prefix| arch.starts_with(prefix)),
    }
}
