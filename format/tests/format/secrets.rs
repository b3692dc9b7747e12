//! Secrets are masked wherever a command line can hold them, and nothing else is.

use rcap_format::secrets::{mask_command, masked, masked_variable};
use rcap_format::*;

/// Command lines with `¦` between their arguments, and `§` for a secret.
const SECRET: &[&str] = &[
    "app¦--token=§¦--next",
    "app¦--api-key¦§¦--port¦80",
    "app¦--hf_token¦§",
    "app¦-hft¦§",
    "app¦--db-pass¦§¦x",
    "app¦--wandb.apiKey=§",
    "app¦+trainer.logger.password=§¦lr=3",
    "env¦HF_TOKEN=§¦AWS_SECRET_ACCESS_KEY=§¦PGPASSWORD=§¦GITHUB_TOKEN_CI=§¦SSHPASS=§¦python¦x.py",
    "srun¦--export=ALL,WANDB_API_KEY=§¦app",
    "sh¦-c¦HF_TOKEN=§ python x.py --secret § --steps 3; echo",
    "bash¦-lc¦export OPENAI_API_KEY='§' && app --password \"§\" -v",
    "sh¦-c¦app --token \\\n  § x",
    "curl¦-H¦Authorization: Bearer §¦-H¦X-Api-Key: §¦-H¦Cookie: §¦-u¦me:§¦url",
    "sh¦-c¦curl -H 'Authorization: Basic §' -H \"x-auth-token:§\" --user me:§ url",
    "app¦--header=Authorization: Bearer §¦x",
    r#"app¦--config¦{"model": "m", "api_key": "§", "more": {"clientSecret":"§"}, "n": 1}"#,
    r#"sh¦-c¦app --config "{\"token\": \"§\", \"n\": 1}""#,
    "python¦-c¦login(token='§'); run(['app', '--token', '§', 'x'], password = \"§\")",
    "app¦https://me:§@example.invalid:8080/a@b¦redis://:§@localhost¦git+https://§@example.invalid/r",
    "app¦--proxy=me:§@proxy.invalid:3128",
    "app¦https://example.invalid/m?a=1&access_token=§&b=2¦s3://b/k?X-Amz-Signature=§#part¦http://h/?key=§",
    "app¦Server=db;User=me;Pwd=§;Port=1",
    "app¦https://hooks.slack.com/services/§",
    "sh¦-c¦wandb login § && redis-server --requirepass § --require-token §",
    "sshpass¦-p¦§¦ssh",
];

const ORDINARY: &[&str] = &[
    "llama-cli¦-m¦m.gguf¦-p¦the key to it: a token¦-n¦128¦--max-tokens¦100¦--tokenizer¦gpt2¦--hf-tokenizer=x",
    "app¦--max_new_tokens=5¦--eos-token¦</s>¦--pad_token_id¦0¦--token-budget¦9¦--tokens¦a,b¦--num-key-value-heads¦8",
    "app¦--password-file¦/run/p¦--no-auth¦./data¦--use-auth-token¦--next¦--sort-key¦name¦--pass¦2¦--author¦me",
    "app¦--token¦-v¦--use_auth_token=True¦--keyframes¦3¦--monkey¦x¦--bypass¦cache¦--lowpass¦on¦--key-length=64",
    "env¦TOKENIZERS_PARALLELISM=false¦MAX_TOKENS=4096¦PWD=/home¦HF_TOKEN_PATH=/t¦python¦-u¦x.py¦app:main",
    "app¦hf_model_for_long_context¦sk-learn-regression-baseline¦ns::key::get¦--user¦1000:1000¦img:1@sha256:ab",
    "app¦https://example.invalid:8080/a@b?page=2¦ssh://git@example.invalid/r¦http://[::1]:80/@me¦me@host:/x",
    "app¦file:///usr/lib/libfoo.so#offset=4096&size=8192¦memory://12#offset=0x1000&size=9¦¦naïve ☃",
    r#"app¦{"max_tokens": 5, "auth": null, "tokenizer": "t"}¦--token"#,
];

fn mask(line: &str) -> String {
    let mut arguments: Vec<_> = line.split('¦').map(String::from).collect();
    mask_command(&mut arguments);
    arguments.join("¦")
}

fn random_text(random: &mut fastrand::Rng, len: usize) -> String {
    std::iter::repeat_with(|| random.alphanumeric()).take(len).collect()
}

#[test]
fn a_secret_is_masked_and_nothing_around_it() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..50 {
        for line in SECRET {
            let (len, middle) =
                (random.usize(3..30), random.choice(["", "-", "_", ".", "+", "%2F", "=", "é"]).unwrap());
            let secret = format!("{}{middle}{}", random_text(&mut random, len), random_text(&mut random, 4));
            let (before, after) = (random.choice(ORDINARY).unwrap(), random.choice(ORDINARY).unwrap());
            let line = format!("{before}¦--¦{line}¦{after}");
            let expected = line.replace('§', "***");
            assert_eq!(mask(&line.replace('§', &secret)), expected, "{secret}");
            assert_eq!(mask(&expected), expected);
        }
    }
}

/// AMD's tools store a command as one text, and the importer splits that.
#[test]
fn no_secret_is_left_in_a_command_that_was_split_at_its_spaces() {
    for line in SECRET.iter().chain(&["app --password 'a § b' x", "app -H \"Cookie: a=1; b=§\""]) {
        let split = line
            .replace('§', "s3cret")
            .split([' ', '\n', '¦'])
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("¦");
        assert!(!mask(&split).contains("s3cret"), "{}", mask(&split));
    }
}

#[test]
fn ordinary_arguments_stay() {
    ORDINARY.iter().for_each(|line| assert_eq!(mask(line), *line));
}

#[test]
fn awkward_secrets_are_masked_whole() {
    for (line, expected) in [
        ("app¦--password¦two words; more¦x", "app¦--password¦***¦x"),
        ("env¦DB_PASSWORD=a b&c¦x", "env¦DB_PASSWORD=***¦x"),
        ("app¦--api-key¦-x9Yz-k¦--token¦1234", "app¦--api-key¦***¦--token¦***"),
        (r#"sh¦-c¦app --token a"b c"\ d e"#, "sh¦-c¦app --token *** e"),
        (
            r#"app¦{"password": "a\"b", "api_keys": ["c", "d"], "n": 1}"#,
            r#"app¦{"password": "***", "api_keys": ***, "n": 1}"#,
        ),
        ("app¦postgres://me:p@ss@db/x¦amqp://me:a/b@mq", "app¦postgres://me:***@db/x¦amqp://me:***@mq"),
        ("app¦-----BEGIN PRIVATE KEY-----\nabc\n-----END¦x", "app¦-----BEGIN PRIVATE ***-----END¦x"),
    ] {
        assert_eq!(mask(line), expected);
    }
}

#[test]
fn well_known_tokens_are_masked_under_any_name() {
    let mut random = fastrand::Rng::with_seed(2);
    for prefix in ["hf_", "sk-proj-", "ghp_", "github_pat_", "glpat-", "xoxb-", "AKIA", "AIza", "eyJ", "nvapi-"] {
        for line in ["app¦§", "app¦-t=§¦x", "sh¦-c¦echo § | login", "app¦https://h/§/x"] {
            let token = format!("{prefix}{}", random_text(&mut random, 34));
            assert_eq!(mask(&line.replace('§', &token)), line.replace('§', "***"));
        }
    }
}

#[test]
fn variables_are_masked_by_name_and_by_value() {
    for name in ["AMD_LLM_PASSWD", "GPU_CLOUD_AUTH", "AMD_API_KEY", "ROCM_PAT", "HIP_KEYRING"] {
        assert_eq!(masked_variable(name, "s3cret"), "***");
    }
    assert_eq!(masked_variable("ROCM_REPO_URL", "https://me:s3cret@example.invalid"), "https://me:***@example.invalid");
    assert_eq!(masked_variable("HIP_VISIBLE_DEVICES", "0,1"), "0,1");
}

#[test]
fn any_text_is_masked_without_a_panic() {
    let pieces = "token¦--key¦-u¦Bearer¦=¦:¦://¦@¦/¦\\¦\"¦'¦ ¦\0¦[¦}¦,¦&¦?¦é¦x¦-c¦hf_¦PRIVATE KEY-----";
    let (pieces, mut random) = (pieces.split('¦').collect::<Vec<_>>(), fastrand::Rng::with_seed(3));
    let mut changed = 0;
    for _ in 0..30_000 {
        let text: String = (0..random.usize(..12)).map(|_| *random.choice(&pieces).unwrap()).collect();
        let result = masked(&text);
        assert!(result == text || result.contains("***"), "{text:?}");
        changed += usize::from(result != text);
        mask(&text.replace('\0', "¦"));
    }
    assert!(changed > 500);
}

#[test]
fn the_writer_stores_no_secret() {
    let (mut metadata, mut run) = (Metadata::default(), Run::default());
    run.command = vec!["app".into(), "--token=s3cret".into()];
    run.environment.insert("AMD_PASSWD".into(), "s3cret".into());
    metadata.run = Some(run);
    let (mut code, url) = (CodeObject::default(), "https://me:s3cret@example.invalid/k.co?sig=s3cret#offset=1");
    code.uri = Some(url.into());
    metadata.code_objects.insert(CodeObjectId(1), code);
    metadata.texts.insert(TextId(1), format!("GET {url}"));
    metadata.ranges.insert(RangeId(1), RangePath::new(None, url));
    let mut writer = Writer::new(Vec::new(), Effort::Fast).unwrap();
    writer.metadata(&metadata).unwrap();
    // Past the file's header and the chunk's frame lies the chunk's head.
    let stored = zstd::decode_all(&writer.get_mut()[16 + 24..]).unwrap();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("--token=***") && stored.contains("#offset=1") && !stored.contains("s3cret"), "{stored}");
}

#[test]
fn the_reader_shows_no_secret_that_the_last_release_stored() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format/with-secrets.rcap");
    let shown = format!("{:?}", Capture::open(path).unwrap().metadata());
    assert!(shown.contains("--api-key") && shown.contains("AMD_LLM_PASSWD") && !shown.contains("s3cret"), "{shown}");
}
