//! Files that have no name until they are whole, so that no interrupt, kill or crash leaves a part of one behind.

#![forbid(unsafe_code)]
#![deny(missing_docs)]

use std::fs::{File, Permissions};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, PersistError, TempPath};

/// A file without a name, in the folder where it is to get one.
pub struct Draft {
    file: File,
    folder: PathBuf,
    /// If this is absent, the file gets those of any new file.
    permissions: Option<Permissions>,
}

impl Draft {
    /// Starts a file in the folder of `path`.
    pub fn beside(path: &Path, permissions: Option<Permissions>) -> io::Result<Self> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        folder.metadata()?;
        Ok(Self { file: tempfile::tempfile_in(folder)?, folder: folder.to_owned(), permissions })
    }

    /// The file itself.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Puts the file in the place of whatever is at `path`, and returns it, open at its end.
    pub fn replace(&self, path: &Path) -> io::Result<File> {
        self.named()?.persist(path).map_err(cause)
    }

    /// As [`replace`](Self::replace), but fails if `path` exists.
    pub fn create(&self, path: &Path) -> io::Result<File> {
        self.named()?.persist_noclobber(path).map_err(cause)
    }

    /// Gives the file a passing name, for its owner alone and for a reader that takes nothing but a path.
    pub fn into_temporary(mut self) -> io::Result<TempPath> {
        #[cfg(unix)]
        self.permissions.replace(std::os::unix::fs::PermissionsExt::from_mode(0o600));
        Ok(self.named()?.into_temp_path())
    }

    /// Only a file with a name can be renamed. Network file systems cannot give one to an open file, and get a copy.
    fn named(&self) -> io::Result<NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(".draft-");
        builder.make_in(&self.folder, |path| self.link(path)).or_else(|_| self.copy(&builder))
    }

    #[cfg(target_os = "linux")]
    fn link(&self, path: &Path) -> io::Result<File> {
        use rustix::fs::{AtFlags, CWD};
        use std::os::fd::AsRawFd;
        let file = self.file.try_clone()?;
        self.set_permissions(&file)?;
        rustix::fs::linkat(CWD, format!("/proc/self/fd/{}", file.as_raw_fd()), CWD, path, AtFlags::SYMLINK_FOLLOW)?;
        Ok(file)
    }

    #[cfg(not(target_os = "linux"))]
    fn link(&self, _: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn copy(&self, builder: &tempfile::Builder) -> io::Result<NamedTempFile> {
        let mut copy = match self.permissions {
            Some(_) => builder.tempfile_in(&self.folder)?,
            // A temporary file proper would be readable by its owner alone.
            None => builder.make_in(&self.folder, |path| File::create_new(path))?,
        };
        self.set_permissions(copy.as_file())?;
        (&self.file).rewind()?;
        io::copy(&mut &self.file, copy.as_file_mut())?;
        Ok(copy)
    }

    fn set_permissions(&self, file: &File) -> io::Result<()> {
        self.permissions.clone().map_or(Ok(()), |permissions| file.set_permissions(permissions))
    }
}

fn cause(failed: PersistError) -> io::Error {
    failed.error
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn mode(path: &Path) -> u32 {
        path.metadata().unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn a_draft_has_no_name_until_it_gets_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let (path, names) = (folder.path().join("out"), || folder.path().read_dir().unwrap().count());
        let mut draft = Draft::beside(&path, None).unwrap();
        draft.write_all(b"new").unwrap();
        assert_eq!(names(), 0);
        std::fs::write(&path, "old").unwrap();
        let usual = mode(&path);
        assert_eq!(draft.create(&path).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!((names(), std::fs::read(&path).unwrap()), (1, b"old".into()));
        draft.replace(&path).unwrap().write_all(b" and more").unwrap();
        assert_eq!((names(), std::fs::read(&path).unwrap(), mode(&path)), (1, b"new and more".into(), usual));
    }

    #[test]
    fn a_link_and_a_copy_have_the_same_content_and_permissions() {
        let folder = tempfile::tempdir().unwrap();
        for permissions in [None, Some(Permissions::from_mode(0o640))] {
            let path = folder.path().join("linked");
            let mut draft = Draft::beside(&path, permissions).unwrap();
            draft.write_all(b"content").unwrap();
            draft.replace(&path).unwrap();
            let copy = draft.copy(&tempfile::Builder::new()).unwrap();
            assert_eq!((std::fs::read(&copy).unwrap(), mode(copy.path())), (b"content".into(), mode(&path)));
        }
    }
}
