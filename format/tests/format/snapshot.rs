use rcap_format::snapshot::{Head, MAX_PIECE_LEN, Part, Snapshot, Writer};

fn write(memory: &[u8], changed_at: u64) -> Vec<u8> {
    let mut head = Head::default();
    (head.code, head.device_regions) = (0x9000..0xa000, vec![1 << 20..(1 << 20) + memory.len() as u64 + 8]);
    let mut writer = Writer::new(Vec::new(), &head).unwrap();
    writer.write(Part::Code, 0, b"code").unwrap();
    writer.write(Part::Before, 1 << 20, memory).unwrap();
    writer.write(Part::After, changed_at, b"new").unwrap();
    writer.finish(42).unwrap()
}

#[test]
fn parts_are_laid_over_each_other_across_pieces() {
    let memory: Vec<u8> = (0..MAX_PIECE_LEN + 2).map(|index| (index % 199) as u8).collect();
    let seam = (1 << 20) + MAX_PIECE_LEN as u64;
    let snapshot = Snapshot::from_bytes(write(&memory, seam + 1)).unwrap();
    let mut bytes = [0xff; 7];
    snapshot.overlay(Part::Before, seam - 2, &mut bytes).unwrap();
    assert_eq!(bytes[..], [&memory[MAX_PIECE_LEN - 2..], &[0xff; 3]].concat());
    snapshot.overlay(Part::After, seam - 2, &mut bytes).unwrap();
    assert_eq!(bytes[2..], [memory[MAX_PIECE_LEN], b'n', b'e', b'w', 0xff]);
    assert_eq!((snapshot.code().unwrap(), snapshot.duration_ns()), (b"code".to_vec(), 42));
}

#[test]
fn any_cut_or_flipped_bit_is_refused() {
    let bytes = write(b"some memory", 1 << 20);
    assert!(Snapshot::from_bytes(bytes.clone()).is_ok());
    for at in 0..bytes.len() {
        assert!(Snapshot::from_bytes(bytes[..at].to_vec()).is_err(), "cut at {at}");
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        assert!(Snapshot::from_bytes(flipped).is_err(), "flip at {at}");
    }
}

#[test]
fn memory_outside_the_regions_is_refused() {
    let error = Snapshot::from_bytes(write(b"memory", 4096)).err().unwrap();
    assert!(error.to_string().contains("outside every region"), "{error}");
}

#[test]
fn a_small_file_cannot_hold_a_huge_code_object() {
    let mut head = Head::default();
    head.code = 0x9000..0xa000;
    let mut writer = Writer::new(Vec::new(), &head).unwrap();
    writer.write(Part::Code, 0, &vec![0; 80 << 20]).unwrap();
    let error = Snapshot::from_bytes(writer.finish(1).unwrap()).err().unwrap();
    assert!(error.to_string().contains("more expanded bytes than a file of this length"), "{error}");
}
