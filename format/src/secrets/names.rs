//! Which names of options, variables, headers and keys are given secrets.

/// No name is longer, and the limit keeps a search linear.
const MAX_NAME_LEN: usize = 128;

/// A name that has one of these anywhere, even run together with other words, is a secret's.
const STRONG: [&str; 15] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "credential",
    "authorization",
    "apikey",
    "apitoken",
    "accesskey",
    "accesstoken",
    "authkey",
    "authtoken",
    "hftoken",
    "privatekey",
    "licensekey",
];

/// A name that ends in one of these words is a secret's, unless the word before it is in [`ORDINARY_BEFORE`].
const LAST: [&str; 16] = [
    "token",
    "key",
    "pass",
    "pwd",
    "pw",
    "auth",
    "oauth",
    "bearer",
    "cookie",
    "creds",
    "jwt",
    "pat",
    "sas",
    "sig",
    "signature",
    "webhook",
];

/// As in `--eos-token`, `--sort-key` and `--llvm-pass`.
const ORDINARY_BEFORE: &str = "bos eos eot pad unk sep cls mask stop start end first last next per max min num n new \
    special image video audio placeholder instance class think sort cache text input output label json jsonl data \
    dataset prompt response answer column content message metric group partition join public llvm mlir forward backward \
    single multi two kernel function";

/// As in `--bypass`.
const ORDINARY_PASSES: &str = "by com encom sur low high band multi sub pre render";

/// A name that ends in one of these words is about a secret, as `--password-file` is.
const ABOUT: &str = "file files path dir folder name env var stdin type kind length len size mode method backend \
    provider url uri endpoint helper count limit budget timeout ttl expiry enabled required";

/// A name that begins with one of these words is a switch, as `--no-auth` is.
const SWITCHES: &str = "no disable enable skip without";

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The words of `HF_TOKEN_2`, `--hf-token` or `hfToken`, in lower case and without digits.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (index, letter) in name.char_indices() {
        if letter.is_ascii_uppercase() && name[..index].ends_with(|last: char| last.is_ascii_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// How sure a name makes us.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Secrecy {
    None,
    /// As for `--pass 2`.
    UnlessNumber,
    Certain,
}

pub fn secrecy(name: &str) -> Secrecy {
    if name.len() > MAX_NAME_LEN || name == "PWD" {
        return Secrecy::None;
    }
    let words = words(name);
    let (Some(first), Some((last, before))) = (words.first(), words.split_last()) else { return Secrecy::None };
    if is_among(last, ABOUT) || is_among(first, SWITCHES) {
        return Secrecy::None;
    }
    let whole = words.concat().replace("tokenizer", " ");
    // llama.cpp's short form of --hf-token.
    if name == "-hft" || STRONG.iter().any(|part| whole.contains(part)) {
        return Secrecy::Certain;
    }
    if before.last().is_some_and(|word| is_among(word, ORDINARY_BEFORE)) {
        return Secrecy::None;
    }
    let is_variable = !name.contains(|letter: char| letter.is_ascii_lowercase());
    match last.as_str() {
        "pass" | "sig" => Secrecy::UnlessNumber,
        last if LAST.contains(&last) || last.ends_with("token") => Secrecy::Certain,
        // As in --dbpass, OPENAIKEY and GITHUB_TOKEN_CI.
        last if last.strip_suffix("pass").is_some_and(|start| !is_among(start, ORDINARY_PASSES)) => {
            Secrecy::UnlessNumber
        }
        last if is_variable && last.ends_with("key") => Secrecy::UnlessNumber,
        last if is_variable && last != "id" && before.iter().any(|word| is_among(word, "token key auth")) => {
            Secrecy::UnlessNumber
        }
        _ => Secrecy::None,
    }
}

/// A capture keeps only variables that steer ROCm or name a job. None of those has such a part, so any doubt counts.
pub fn is_secret_variable(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    secrecy(name) != Secrecy::None
        || ["TOKEN", "SECRET", "PASSW", "KEY", "CREDENTIAL", "AUTH"].iter().any(|part| upper.contains(part))
}
