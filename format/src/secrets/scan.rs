//! Finds the secrets in a command line. Its arguments may be scripts, JSON or headers, and an imported one has been split
//! at every space whatever its quotes, so all of it is searched as one text.

use std::ops::Range;

use super::names::{Secrecy, secrecy};
use super::shapes;

/// No argument can hold it.
pub const BETWEEN_ARGUMENTS: &str = "\0";

/// They stand before the secret in an `Authorization` header.
const SCHEMES: [&str; 6] = ["bearer", "basic", "token", "apikey", "key", "negotiate"];

/// Options that take `USER:PASSWORD`.
const USER_OPTIONS: [&str; 5] = ["-u", "-U", "--user", "--proxy-user", "--login"];

/// Where a value that has no quotes of its own ends.
#[derive(Clone, Copy)]
enum Extent {
    Argument,
    /// At the quote that was opened before its name.
    Quote(u8),
    /// Where a shell ends a word, or at one of these.
    Word(&'static [u8]),
}

const SHELL_WORD: Extent = Extent::Word(b";&|");

/// The stretches of `text` that are secret, in order and apart.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let (scanner, mut found, mut at) = (Scanner(text), Vec::<Range<usize>>::new(), 0);
    let mut previous_word = "";
    while at < text.len() {
        let word = scanner.skip(at, |byte| !is_in_name(byte));
        let word = word..scanner.skip(word, is_in_name);
        at = word.end;
        if let Some(secret) = scanner.secret_at(word.clone(), previous_word).filter(|secret| !secret.is_empty()) {
            at = secret.end;
            found.push(secret);
        }
        previous_word = &text[word];
    }
    found
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

fn is_space(byte: u8) -> bool {
    byte <= b' '
}

fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'')
}

/// Every position that it stops at is next to an ASCII character, and so lies between characters.
struct Scanner<'a>(&'a str);

impl Scanner<'_> {
    /// Both ends of the text look like those of an argument.
    fn byte(&self, at: usize) -> u8 {
        self.0.as_bytes().get(at).copied().unwrap_or(0)
    }

    fn before(&self, at: usize) -> u8 {
        self.byte(at.wrapping_sub(1))
    }

    fn skip(&self, from: usize, is_skipped: impl Fn(u8) -> bool) -> usize {
        from + self.0.as_bytes()[from..].iter().take_while(|&&byte| is_skipped(byte)).count()
    }

    /// The secret that a word is, or introduces.
    fn secret_at(&self, word: Range<usize>, previous_word: &str) -> Option<Range<usize>> {
        let (name, rest) = (&self.0[word.clone()], &self.0[word.end..]);
        if shapes::is_token(name) {
            return Some(word);
        }
        if let Some(len) = shapes::private_key_len(&self.0[..word.start], &self.0[word.start..]) {
            return Some(word.start..word.start + len);
        }
        if let Some(url) = rest.strip_prefix("://") {
            let start = self.0.len() - url.len();
            return shapes::in_url(name, url).map(|secret| start + secret.start..start + secret.end);
        }
        if USER_OPTIONS.contains(&name) {
            return self.password_after_user(word.end);
        }
        if matches!((previous_word, name), ("sshpass" | "login", "-p") | ("wandb", "login")) {
            return self.next_argument(word.end);
        }
        let named = match secrecy(name) {
            Secrecy::None => None,
            secrecy => self.value_of(word.clone()).filter(|value| !is_plain(&self.0[value.clone()], secrecy)),
        };
        let starts_word = is_space(self.before(word.start)) || b"=\"'".contains(&self.before(word.start));
        let password = || shapes::password_len(rest.strip_prefix(':').filter(|_| starts_word)?);
        named.or_else(|| password().map(|len| word.end + 1..word.end + 1 + len))
    }

    /// The value that is given to a name.
    fn value_of(&self, name: Range<usize>) -> Option<Range<usize>> {
        let after_quotes = self.skip(name.end, |byte| is_quote(byte) || byte == b'\\');
        let is_quoted = after_quotes > name.end;
        let next = self.skip(after_quotes, is_space);
        // An option's value may begin with either sign, so one in the next argument counts only if it stands alone.
        let is_sign = is_quoted || is_space(self.byte(next + 1)) || self.byte(name.start) != b'-';
        let sign = if is_sign && matches!(self.byte(next), b'=' | b':') { next } else { after_quotes };
        let opening = self.before(name.start);
        let enclosing = match opening {
            _ if is_quoted || self.starts_script(name.start) => None,
            0 => Some(Extent::Argument),
            quote if is_quote(quote) => Some(Extent::Quote(quote)),
            _ => None,
        };
        match (self.byte(sign), self.byte(sign + 1)) {
            (b':', b':') => None,
            (b':', _) => {
                let start = self.after_scheme(self.skip(sign + 1, is_space));
                Some(self.value(start, enclosing.unwrap_or(Extent::Word(b",;}"))))
            }
            (b'=', _) if matches!(opening, b'?' | b'&' | b'#') => Some(self.value(sign + 1, Extent::Word(b"&#"))),
            (b'=', _) => {
                let start = if sign > after_quotes { self.skip(sign + 1, is_space) } else { sign + 1 };
                Some(self.value(self.after_scheme(start), enclosing.unwrap_or(SHELL_WORD)))
            }
            _ if self.byte(name.start) == b'-' => self.next_argument(name.end),
            _ if self.0[name.clone()].eq_ignore_ascii_case("bearer") => self.next_argument(name.end),
            _ => None,
        }
    }

    /// Whether `at` is where the argument of an option such as `sh -c` or `bash -lc` begins.
    fn starts_script(&self, at: usize) -> bool {
        let before = &self.0.as_bytes()[at.saturating_sub(16)..at];
        let mut words = before.rsplit(|&byte| is_space(byte) || is_quote(byte)).filter(|word| !word.is_empty());
        matches!(words.next(), Some([b'-', letters @ .., b'c']) if letters.iter().all(u8::is_ascii_lowercase))
    }

    fn after_scheme(&self, at: usize) -> usize {
        let end = self.skip(at, |byte| byte.is_ascii_alphabetic());
        let is_scheme = SCHEMES.iter().any(|scheme| self.0[at..end].eq_ignore_ascii_case(scheme));
        if is_scheme && is_space(self.byte(end)) && end < self.0.len() { self.skip(end, is_space) } else { at }
    }

    /// The value of the option that ends at `at`: in the next argument, word of a script or item of a list.
    fn next_argument(&self, at: usize) -> Option<Range<usize>> {
        if self.byte(at) == 0 && at < self.0.len() {
            // Splitting a script makes an argument of the backslash that continues a line.
            let at = if self.0[at..].starts_with("\0\\\0") { at + 2 } else { at };
            return (!self.is_option(at + 1)).then(|| self.value(at + 1, Extent::Argument));
        }
        let after_item = self.skip(at, |byte| is_quote(byte) || byte == b'\\' || byte == b',');
        let start = self.skip(after_item, |byte| is_space(byte) || byte == b'\\' && after_item == at);
        let is_apart = start > after_item || self.0[at..start].contains(',');
        (is_apart && !self.is_option(start)).then(|| self.value(start, SHELL_WORD))
    }

    /// A secret may begin with a dash too, but is longer than a short option.
    fn is_option(&self, at: usize) -> bool {
        let end = self.skip(at, is_in_name);
        self.byte(at) == b'-' && (self.byte(at + 1) == b'-' || end - at <= 4 && is_space(self.byte(end)))
    }

    fn password_after_user(&self, option_end: usize) -> Option<Range<usize>> {
        let start = self.skip(option_end, |byte| is_space(byte) || byte == b'=');
        let user = self.skip(start, is_quote);
        let colon = self.skip(user, |byte| is_in_name(byte) || byte == b'@');
        // Containers take `--user UID:GID`.
        let is_number = colon > user && self.0[user..colon].bytes().all(|byte| byte.is_ascii_digit());
        let extent = match self.before(user) {
            0 => Extent::Argument,
            quote if is_quote(quote) => Extent::Quote(quote),
            _ => SHELL_WORD,
        };
        let has_password = self.byte(colon) == b':' && !is_number && !self.0[colon..].starts_with("://");
        has_password.then(|| self.value(colon + 1, extent))
    }

    /// The value that begins at `start`, without its own quotes.
    fn value(&self, start: usize, extent: Extent) -> Range<usize> {
        let quote = self.skip(start, |byte| byte == b'\\');
        let is_closing = matches!(extent, Extent::Quote(enclosing) if enclosing == self.byte(quote));
        if is_quote(self.byte(quote)) && !is_closing {
            let end = self.closing_quote(quote + 1, self.byte(quote), quote - start);
            let after = (end + quote - start + 1).min(self.0.len());
            let goes_on = !is_space(self.byte(after)) && !b",;&|)]}\"'\\".contains(&self.byte(after));
            return if goes_on { start..self.end(after, extent) } else { quote + 1..end };
        }
        let from = if matches!(self.byte(start), b'[' | b'{') { self.closing_bracket(start) } else { start };
        start..self.end(from, extent)
    }

    fn end(&self, mut at: usize, extent: Extent) -> usize {
        let stops = match extent {
            Extent::Argument => return self.skip(at, |byte| byte != 0),
            Extent::Quote(quote) => return self.closing_quote(at, quote, 0),
            Extent::Word(stops) => stops,
        };
        loop {
            at = self.skip(at, |byte| !(is_space(byte) || is_quote(byte) || byte == b'\\' || stops.contains(&byte)));
            let (byte, next) = (self.byte(at), self.byte(at + 1));
            if byte == b'\\' {
                at += if next == b' ' || stops.contains(&next) { 2 } else { 1 };
            } else if is_quote(byte) && !is_space(next) && !b",;)]}\"'".contains(&next) {
                // A quote in the middle of a word opens a part of it. One at its end closes something around it.
                at = (self.closing_quote(at + 1, byte, 0) + 1).min(self.0.len());
            } else {
                return at;
            }
        }
    }

    /// Where the text ends that was opened by `quote` behind as many backslashes as `escapes`.
    fn closing_quote(&self, from: usize, quote: u8, escapes: usize) -> usize {
        let mut backslashes = 0;
        for (at, &byte) in (from..).zip(&self.0.as_bytes()[from..]) {
            if byte == quote && backslashes % (2 * escapes + 2) == escapes {
                return at - escapes;
            }
            backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
        }
        self.0.len()
    }

    /// Just past the bracket that matches the one at `start`, or the end of the text.
    fn closing_bracket(&self, start: usize) -> usize {
        let mut depth = 0;
        let closes = |&byte: &u8| {
            depth += i64::from(matches!(byte, b'[' | b'{')) - i64::from(matches!(byte, b']' | b'}'));
            depth == 0
        };
        self.0.as_bytes()[start..].iter().position(closes).map_or(self.0.len(), |len| start + len + 1)
    }
}

/// Whether a value is a setting, although its name is a secret's.
fn is_plain(value: &str, secrecy: Secrecy) -> bool {
    let is_small_number = value.len() <= 3 && value.bytes().all(|byte| byte.is_ascii_digit());
    ["true", "false", "none", "null"].iter().any(|word| value.eq_ignore_ascii_case(word))
        || is_small_number && secrecy == Secrecy::UnlessNumber
}
