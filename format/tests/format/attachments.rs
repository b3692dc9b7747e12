use rcap_format::*;

fn write(contents: &[&[u8]]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), Effort::Fast).unwrap();
    for content in contents {
        assert_eq!(writer.attach(content).unwrap(), ContentHash::of(content));
    }
    writer.finish(End::default()).unwrap()
}

fn noise(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[test]
fn attachments_of_any_length_come_back_by_their_hashes() {
    let contents = [0, 1, 4095, 4096, 4 << 20, (4 << 20) + 1, 9 << 20].map(|len| noise(len, len as u64));
    let capture = Capture::from_bytes(write(&contents.each_ref().map(Vec::as_slice))).unwrap();
    assert!(capture.problems().is_empty() && capture.verify().is_empty());
    assert_eq!(capture.attachments().count(), contents.len());
    for content in &contents {
        let hash = ContentHash::of(content);
        assert!(capture.attachment(hash).unwrap().as_ref() == Some(content), "{} bytes", content.len());
        assert!(capture.attachments().any(|listed| listed == (hash, content.len() as u64)));
    }
    assert_eq!(capture.attachment(ContentHash::of(b"never stored")).unwrap(), None);
}

#[test]
fn the_hash_is_xxh3() {
    assert_eq!(ContentHash::of(b"").to_string(), "2d06800538d394c2");
}

#[test]
fn the_same_content_is_stored_once() {
    let (first, second) = (noise(1000, 1), noise(1000, 2));
    assert_eq!(write(&[&first, &second, &first]), write(&[&first, &second]));
}

#[test]
fn an_attachment_is_not_read_until_it_is_asked_for_and_its_damage_spares_the_others() {
    let (first, second) = (noise(10_000, 1), noise(10_000, 2));
    let mut file = write(&[&first, &second]);
    file[5000] ^= 1;
    let capture = Capture::from_bytes(file).unwrap();
    assert_eq!((capture.problems().len(), capture.verify().len()), (0, 1));
    assert!(matches!(capture.attachment(ContentHash::of(&first)), Err(Error::Damaged(_))));
    assert_eq!(capture.attachment(ContentHash::of(&second)).unwrap(), Some(second));
}

#[test]
fn no_cut_or_flipped_bit_gives_wrong_content() {
    let content = noise(200, 3);
    let (file, hash) = (write(&[&content]), ContentHash::of(&content));
    for at in 16..file.len() {
        let mut flipped = file.clone();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [flipped, file[..at].to_vec()] {
            let capture = Capture::from_bytes(damaged).unwrap();
            assert!(!capture.problems().is_empty() || !capture.verify().is_empty(), "at {at}");
            assert!(capture.attachment(hash).ok().flatten().is_none_or(|found| found == content), "at {at}");
        }
    }
}

#[test]
fn an_attachment_that_compresses_like_a_bomb_still_comes_back_whole() {
    let zeros = vec![0; 80 << 20];
    let capture = Capture::from_bytes(write(&[&zeros])).unwrap();
    assert_eq!(capture.problems(), []);
    assert!(capture.attachment(ContentHash::of(&zeros)).unwrap() == Some(zeros));
}
