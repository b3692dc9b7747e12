use rcap_format::*;

fn round_trip(instalments: &[&Metadata]) -> Metadata {
    let mut writer = Writer::new(Vec::new(), Effort::Fast).unwrap();
    instalments.iter().for_each(|metadata| writer.metadata(metadata).unwrap());
    Capture::from_bytes(writer.finish(End::default()).unwrap()).unwrap().metadata().clone()
}

#[test]
fn an_address_belongs_to_the_code_object_that_was_loaded_at_the_time() {
    let load = |hash, load_ns| CodeObject::new(ContentHash(hash), ProcessId(1), AgentId(2), 0x7000..0x9000, load_ns);
    let (mut first, mut later) = (Metadata::default(), Metadata::default());
    first.code_objects.insert(CodeObjectId(0), load(0xa, 100));
    let mut unloaded = load(0xa, 100);
    unloaded.unload_ns = Some(200);
    let mut successor = load(0xb, 200);
    successor.load_delta = 0x6000;
    later.code_objects.extend([
        (CodeObjectId(0), unloaded),
        (CodeObjectId(1), successor),
        (CodeObjectId(2), load(0xa, 900)),
    ]);
    let metadata = round_trip(&[&first, &later]);
    assert_eq!(metadata.code_objects, later.code_objects);

    let find =
        |address, time_ns| [0, 1].map(|id| metadata.code_objects[&CodeObjectId(id)].file_address(address, time_ns));
    assert_eq!(find(0x7010, 99), [None, None]);
    assert_eq!(find(0x7010, 100), [Some(0x10), None]);
    assert_eq!(find(0x7010, 200), [None, Some(0x1010)]);
    assert_eq!(find(0x9000, 150), [None, None]);

    let mut kernel = Kernel::new("scale.kd");
    assert_eq!(metadata.loads_of(&kernel).count(), 0);
    kernel.code_object_hash = Some(0xa);
    assert_eq!(metadata.loads_of(&kernel).map(|(id, _)| id.0).collect::<Vec<_>>(), [0, 2]);
}

#[test]
fn random_stacks_come_back_and_share_their_frames_and_callers() {
    let mut random = fastrand::Rng::with_seed(6);
    let frame = |number: u32| {
        let kind = [FrameKind::Native, FrameKind::Python, FrameKind::Operator][number as usize % 3];
        let mut frame = Frame::new(kind, Some(TextId(number / 2)));
        (frame.line, frame.address) = (Some(number), Some(u64::MAX - u64::from(number)));
        frame
    };
    let stacks: Vec<Vec<Frame>> =
        (0..500).map(|_| (0..random.usize(..6)).map(|_| frame(random.u32(..4))).collect()).collect();

    let (mut writer, mut interner) = (Writer::new(Vec::new(), Effort::Fast).unwrap(), StackInterner::default());
    let (mut frames_written, mut stacks_written) = (0, 0);
    for some in stacks.chunks(100) {
        let mut unwritten = Metadata::default();
        let call = |frames: &Vec<Frame>| {
            let mut call = Event::new(EventKind::Call(TextId(0)), Interval::default(), ThreadId(1));
            call.stack = interner.intern(frames.iter().copied(), &mut unwritten);
            call
        };
        let calls: Vec<_> = some.iter().map(call).collect();
        frames_written += unwritten.frames.len();
        stacks_written += unwritten.stacks.len();
        writer.metadata(&unwritten).unwrap();
        writer.write(Source::default(), &calls).unwrap();
    }
    let capture = Capture::from_bytes(writer.finish(End::default()).unwrap()).unwrap();
    let outermost_first = |call: Event| {
        let mut frames: Vec<_> =
            call.stack.into_iter().flat_map(|id| capture.metadata().stack_frames(id)).copied().collect();
        frames.reverse();
        frames
    };
    let calls = capture.chunks::<Event>().iter().flat_map(|chunk| capture.read(chunk).unwrap());
    assert_eq!(calls.map(outermost_first).collect::<Vec<_>>(), stacks);
    let prefixes: std::collections::HashSet<_> =
        stacks.iter().flat_map(|stack| (1..=stack.len()).map(|len| &stack[..len])).collect();
    assert_eq!((frames_written, stacks_written), (4, prefixes.len()));
}

#[test]
fn a_stack_that_is_its_own_caller_ends() {
    let mut metadata = Metadata::default();
    metadata.frames.insert(FrameId(0), Frame::default());
    metadata
        .stacks
        .extend([(0, 1), (1, 0)].map(|(id, parent)| (StackId(id), Stack::new(Some(StackId(parent)), FrameId(0)))));
    assert_eq!([0, 1, 2].map(|id| metadata.stack_frames(StackId(id)).take(9).count()), [1, 2, 0]);
}

#[test]
fn a_run_keeps_its_collective_patterns_in_order() {
    let (mut run, mut metadata) = (Run::new("id", "rcap"), Metadata::default());
    run.collectives = vec!["my_allreduce".into(), "-ncclDebug".into()];
    run.replay = Some(ReplayMode::Rotate);
    metadata.run = Some(run);
    assert_eq!(round_trip(&[&metadata]).run, metadata.run);
}
