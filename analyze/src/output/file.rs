//! Output files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::Error;

/// A file that takes its name only on [`commit`](Self::commit). Dropped before that, it leaves nothing behind.
pub struct OutputFile {
    path: PathBuf,
    out: BufWriter<File>,
    /// Absent for a pipe or a device, which is written in place.
    draft: Option<TempPath>,
}

impl OutputFile {
    /// Starts a file that will replace whatever is at `path`, unless that is data of one of `inputs`.
    pub fn create(path: &Path, inputs: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let refuse = |cause: io::Error| Error::output(path, cause);
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            let out = BufWriter::new(File::options().write(true).open(path).map_err(refuse)?);
            return Ok(Self { path: path.to_owned(), out, draft: None });
        }
        // Resolved, so that a symbolic link is written through and not replaced.
        let target = if existing.is_some() { path.canonicalize().map_err(refuse)? } else { path.to_owned() };
        if let Some(input) =
            inputs.iter().map(AsRef::as_ref).find(|input| existing.is_some() && is_part_of(&target, input))
        {
            return Err(Error::output(path, format_args!("that would overwrite the input {}", input.display())));
        }
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::metadata(folder).map_err(refuse)?;
        // Opened by hand, since a temporary file proper would be readable by its owner alone.
        let draft = tempfile::Builder::new().prefix(".ranalyze-").make_in(folder, |path| File::create_new(path));
        let (file, draft) = draft.map_err(refuse)?.into_parts();
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions()).map_err(refuse)?;
        }
        Ok(Self { path: target, out: BufWriter::with_capacity(1 << 16, file), draft: Some(draft) })
    }

    /// Gives the finished file its name.
    pub fn commit(mut self) -> Result<(), Error> {
        self.flush()?;
        drop(self.out);
        let Some(draft) = self.draft else { return Ok(()) };
        draft.persist(&self.path).map_err(|error| Error::output(&self.path, error.error))
    }
}

/// Whether reading `input` may read `file`. AMD's files bring those beside them along.
fn is_part_of(file: &Path, input: &Path) -> bool {
    let Ok(input) = input.canonicalize() else { return false };
    let is_inside = file.starts_with(&input);
    let is_beside = || file.parent() == input.parent() && rcap_import::recognises(&input);
    let is_capture = file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("rcap"));
    file == input || is_inside && is_capture || (is_inside || is_beside()) && rcap_import::recognises(file)
}

fn naming(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).map_err(|error| naming(&self.path, error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush().map_err(|error| naming(&self.path, error))
    }
}
