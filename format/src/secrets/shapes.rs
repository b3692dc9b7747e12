//! Secrets that are known by how they look: the tokens of well-known services, private keys and the passwords of URLs.

use std::ops::Range;

const TOKEN_PREFIXES: &str = "hf_ api_org_ sk- sk_live_ sk_test_ rk_live_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- \
    xoxb- xoxp- xoxa- xoxs- xapp- AKIA ASIA AIza ya29. eyJ nvapi- gsk_ xai- r8_ pypi- npm_ dckr_pat_ wandb_v1_ dapi hvs.";

/// What follows a token's prefix is at least this long.
const MIN_RANDOM_LEN: usize = 16;

/// URLs whose path is the secret.
const WEBHOOKS: [&str; 2] = ["hooks.slack.com/services/", "discord.com/api/webhooks/"];

/// How far a URL is followed, which keeps a search linear.
const MAX_URL_LEN: usize = 2048;

/// Whether a word is a token. Names such as `hf_model_for_long_context` and `sk-learn-regression-baseline` are not.
pub fn is_token(word: &str) -> bool {
    let is_random = |rest: &str| {
        let has = |kind: fn(&u8) -> bool| rest.as_bytes().iter().any(kind);
        let has_long_run = rest.split(['-', '_', '.']).any(|run| run.len() >= MIN_RANDOM_LEN);
        let is_mixed = has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase) && has(u8::is_ascii_digit);
        has_long_run || is_mixed && rest.len() >= MIN_RANDOM_LEN
    };
    word.len() > MIN_RANDOM_LEN
        && TOKEN_PREFIXES.split(' ').filter_map(|prefix| word.strip_prefix(prefix)).any(is_random)
}

/// The length of the private key that `text` begins with, from the last word of its first line on.
pub fn private_key_len(before: &str, text: &str) -> Option<usize> {
    (before.ends_with("PRIVATE ") && text.starts_with("KEY-----")).then(|| text.find("-----END").unwrap_or(text.len()))
}

fn first_word(text: &str) -> &str {
    let text = &text[..text.floor_char_boundary(MAX_URL_LEN)];
    text.split(|letter: char| letter <= ' ' || letter == '"').next().unwrap_or(text)
}

/// The secret in a URL, given its scheme and all that follows `://`.
pub fn in_url(scheme: &str, rest: &str) -> Option<Range<usize>> {
    let url = first_word(rest);
    if let Some(hook) = WEBHOOKS.iter().find(|hook| url.starts_with(*hook)) {
        return Some(hook.len()..url.find('\'').unwrap_or(url.len()));
    }
    let authority = &url[..url.find('/').unwrap_or(url.len())];
    let end = authority.rfind('@').or_else(|| {
        // People leave the slashes of a password unescaped. What follows a host's colon is a number.
        let (_, port) = authority.split_once(':').filter(|_| !authority.starts_with('['))?;
        let port = port.split([',', ';', '?', '#', '\'']).next()?;
        port.bytes().any(|byte| !byte.is_ascii_digit()).then(|| url.rfind('@'))?
    })?;
    match url[..end].split_once(':') {
        Some((user, password)) if !(password.is_empty() || password == "x-oauth-basic" || is_token(user)) => {
            Some(user.len() + 1..end)
        }
        // Over HTTP, a user without a password is a token.
        None if !scheme.to_ascii_lowercase().starts_with("http") => None,
        _ => Some(0..end),
    }
}

/// The length of the password that `text` begins with, if it is the rest of `user:password@host`.
pub fn password_len(text: &str) -> Option<usize> {
    let (password, host) = first_word(text).split('/').next()?.rsplit_once('@')?;
    // An image is named `name:tag@sha256:digest`.
    (host.starts_with(|letter: char| letter.is_ascii_alphanumeric()) && !host.starts_with("sha256:"))
        .then_some(password.len())
}
