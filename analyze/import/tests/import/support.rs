use std::io::Write;
use std::path::{Path, PathBuf};

use rcap_format::{Accumulate, Capture, EventKind, Values};
use rcap_import::Options;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn text(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn copy_of(name: &str) -> Self {
        let files = fixture(name).read_dir().unwrap().map(Result::unwrap);
        files.fold(Self::new(), |folder, file| folder.with(file.file_name(), std::fs::read(file.path()).unwrap()))
    }

    pub fn with(self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Self {
        std::fs::create_dir_all(self.path(&name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
        self
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn runs(&self) -> Vec<Imported> {
        Imported::all(self.0.path())
    }

    /// The one run that these options give.
    #[track_caller]
    pub fn run_with(&self, change: impl FnOnce(&mut Options)) -> Imported {
        let mut options = Options::default();
        change(&mut options);
        let [run] = rcap_import::read_with(&[self.0.path()], &options).unwrap().try_into().ok().unwrap();
        Imported(run.into_capture().unwrap())
    }

    /// With a workload's passes merged into one.
    #[track_caller]
    pub fn merged(&self) -> Imported {
        self.run_with(|options| options.merge_passes = true)
    }

    #[track_caller]
    pub fn run(&self) -> Imported {
        Imported::one(self.0.path())
    }
}

/// The message for a file that must be refused, without its folder.
#[track_caller]
pub fn refusal(name: &str, bytes: impl AsRef<[u8]>) -> String {
    let folder = Folder::new().with(name, bytes);
    let error = rcap_import::read(&[folder.path(name)]).err().expect("the file was accepted");
    assert_eq!(error.path(), folder.path(name));
    error.detail()
}

/// A capture, as lines that are easy to compare.
pub struct Imported(pub Capture);

impl Imported {
    pub fn all(path: &Path) -> Vec<Self> {
        rcap_import::read(&[path]).unwrap().into_iter().map(|run| Self(run.into_capture().unwrap())).collect()
    }

    #[track_caller]
    pub fn one(path: &Path) -> Self {
        let mut runs = Self::all(path);
        assert_eq!(runs.len(), 1);
        runs.remove(0)
    }

    /// Each dispatch as `pass/id kernel duration range counters…`, sorted.
    pub fn dispatches(&self) -> Vec<String> {
        let (metadata, mut lines) = (self.0.metadata(), Vec::new());
        for chunk in self.0.dispatch_chunks() {
            let (batch, mut reader) = (self.0.dispatches(chunk).unwrap(), self.0.counters(chunk));
            for (at, row) in batch.rows.iter().enumerate() {
                let kernel = metadata.kernels[&batch.launch(row).kernel].name();
                let (pass, kernel) =
                    (metadata.processes[&batch.source.process].replay, kernel.split(['(', '<']).next());
                let pass = pass + batch.source.repeat;
                let mut line =
                    format!("{pass}/{} {} {}", row.id.0, kernel.unwrap(), row.duration_ns().unwrap_or(f64::NAN));
                line.extend(row.range.map(|range| format!(" in {}", metadata.range_path(range))));
                for (index, counter) in reader.counters().iter().enumerate() {
                    let values = match reader.cells(index).unwrap() {
                        Values::Counts(counts) => counts.into_iter().map(|count| count as f64).collect(),
                        Values::Reals(reals) => reals,
                    };
                    let shown: Vec<_> =
                        values[at * counter.cells()..][..counter.cells().min(3)].iter().map(f64::to_string).collect();
                    let mode = if counter.accumulate == Accumulate::None { "" } else { "+" };
                    line += &format!(" {}{mode}={}", counter.name, shown.join(","));
                }
                lines.push(line);
            }
        }
        lines.sort();
        lines
    }

    /// Each range, mark, call, copy and allocation with its start.
    pub fn activity(&self) -> Vec<String> {
        let metadata = self.0.metadata();
        let events = self.0.chunks::<rcap_format::Event>().iter().flat_map(|chunk| self.0.read(chunk).unwrap());
        let events = events.map(|event| match event.kind {
            EventKind::Range(range) => format!("{} range {}", event.time.start_ns, metadata.range_path(range)),
            EventKind::Mark(name) => format!("{} mark {}", event.time.start_ns, metadata.texts[&name]),
            EventKind::Call(name) => format!("{} call {}", event.time.start_ns, metadata.texts[&name]),
            other => panic!("{other:?}"),
        });
        let copies =
            self.0.chunks::<rcap_format::MemoryCopy>().iter().flat_map(|chunk| self.0.read(chunk).unwrap()).map(
                |copy| {
                    let to = metadata.agents[&copy.to.unwrap()].node;
                    format!("{} {} to node {to}, {:?} bytes", copy.time.start_ns, copy.direction.name(), copy.bytes)
                },
            );
        let allocations =
            self.0.chunks::<rcap_format::Allocation>().iter().flat_map(|chunk| self.0.read(chunk).unwrap());
        let allocations = allocations.map(|call| {
            let (verb, node) =
                (if call.frees { "free" } else { "allocate" }, call.owner.map(|id| metadata.agents[&id].node));
            format!(
                "{} {verb} {:x} on node {node:?}, {:?} bytes",
                call.time.start_ns,
                call.address.unwrap(),
                call.bytes
            )
        });
        events.chain(copies).chain(allocations).collect()
    }

    /// The GPU of the first batch.
    pub fn gpu(&self) -> &rcap_format::Agent {
        &self.0.metadata().agents[&self.0.dispatch_chunks()[0].source().agent]
    }

    pub fn remarks(&self) -> String {
        let remarks = self.0.metadata().notes.iter().filter(|note| !note.warning);
        remarks.map(|note| note.text.as_str()).collect::<Vec<_>>().join("\n")
    }

    pub fn warnings(&self) -> String {
        let warnings = self.0.metadata().notes.iter().filter(|note| note.warning);
        warnings.map(|note| note.text.as_str()).collect::<Vec<_>>().join("\n")
    }
}

#[track_caller]
pub fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
