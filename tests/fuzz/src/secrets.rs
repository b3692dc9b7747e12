//! The masking of secrets, on a command line with a zero byte between its arguments.

use rcap_format::secrets::{MASK, mask_command};

pub fn run(input: &[u8]) -> bool {
    let Ok(text) = std::str::from_utf8(input) else { return false };
    // Nothing that comes before it may keep a plain secret from being found.
    let given: Vec<_> = text.split('\0').chain(["--", "--", "--token=hunter2"]).map(String::from).collect();
    let mut masked = given.clone();
    mask_command(&mut masked);
    assert!(given.iter().zip(&masked).all(|(given, masked)| given == masked || masked.contains(MASK)));
    assert!(!masked[masked.len() - 1].contains("hunter2"));
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    let lines = [
        "sh\0-c\0HF_TOKEN='a b' app --api-key x -u me:pw https://me:pw@example.invalid/?sig=1&é=2",
        "app\0-H\0Authorization: Bearer abc\0{\"password\": \"a\\\"b\", \"auth\": [1]}\0hf_0123456789abcdefABCDEF",
    ];
    lines.map(|line| line.into()).into()
}
