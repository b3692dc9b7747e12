//! Naming and creating the capture. Nothing that exists is touched until the program has started.

use std::ffi::{OsStr, OsString};
use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rcap_draft::Draft;
use rcap_protocol::Rank;
use tempfile::TempPath;

use crate::{host, job};

pub struct Output {
    pub path: PathBuf,
    /// What the file is until [`keep`](Self::keep); dropping this removes it.
    provisional: Option<Provisional>,
}

enum Provisional {
    New(TempPath),
    Replacement(Draft),
}

impl Output {
    /// Creates the file that `template` names, or one named after `program`.
    pub fn create(template: Option<&Path>, program: &OsStr, rank: Option<Rank>, force: bool) -> Result<(Self, File)> {
        let Some(template) = template else {
            let mut stem = Path::new(program).file_name().unwrap_or(OsStr::new("capture")).to_owned();
            stem.push(format!("-{}", host::date_and_time()));
            let name = |attempt: u32| {
                let mut name = stem.clone();
                name.push(if attempt == 1 { ".rcap".into() } else { format!("-{attempt}.rcap") });
                with_rank(name.into(), rank)
            };
            let mut attempt = 1;
            loop {
                match Self::create_new(name(attempt)) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
                    other => return other.with_context(|| format!("cannot write {}", name(attempt).display())),
                }
            }
        };
        let path = expand(template, rank)?;
        let context = || format!("cannot write {}", path.display());
        // Only the launcher knows the names of folders such as job%j, so the user cannot make them beforehand.
        if let Some(folder) = path.parent().filter(|&folder| Some(folder) != template.parent()) {
            std::fs::create_dir_all(folder).with_context(context)?;
        }
        match path.metadata() {
            Err(_) => Self::create_new(path.clone()).with_context(context),
            Ok(found) if found.is_dir() => bail!("cannot write {}: it is a folder", path.display()),
            Ok(found) if !found.is_file() => {
                let file = OpenOptions::new().write(true).open(&path).with_context(context)?;
                Ok((Self { path, provisional: None }, file))
            }
            Ok(_) if !force => {
                bail!("{} exists; choose another name with -o, or replace it with --force", path.display())
            }
            Ok(found) => {
                let permissions = std::fs::Permissions::from_mode(found.permissions().mode() & 0o777);
                let draft = Draft::beside(&path, Some(permissions)).with_context(context)?;
                let file = draft.file().try_clone().with_context(context)?;
                Ok((Self { path, provisional: Some(Provisional::Replacement(draft)) }, file))
            }
        }
    }

    fn create_new(path: PathBuf) -> std::io::Result<(Self, File)> {
        let file = File::create_new(&path)?;
        Ok((Self { provisional: Some(Provisional::New(TempPath::try_from_path(&path)?)), path }, file))
    }

    /// Puts the file under its name for good. Returns the file in which to go on, if that may be another.
    pub fn keep(&mut self) -> Result<Option<File>> {
        let draft = match self.provisional.take() {
            None => return Ok(None),
            Some(Provisional::New(mut path)) => {
                path.disable_cleanup(true);
                return Ok(None);
            }
            Some(Provisional::Replacement(draft)) => draft,
        };
        let file = draft.replace(&self.path).or_else(|error| {
            crate::messages::warn(format_args!("cannot replace {}: {error}", self.path.display()));
            self.path = self.path.with_extension(format!("{}.rcap", std::process::id()));
            draft.create(&self.path)
        });
        file.map(Some).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn expand(template: &Path, rank: Option<Rank>) -> Result<PathBuf> {
    let (mut name, mut has_rank) = (Vec::new(), false);
    let mut bytes = template.as_os_str().as_bytes().iter();
    while let Some(&byte) = bytes.next() {
        if byte != b'%' {
            name.push(byte);
            continue;
        }
        let value = match bytes.next() {
            Some(b'%') => "%".into(),
            Some(b'h') => host::name(),
            Some(b'p') => std::process::id().to_string(),
            Some(b'j') => job::name().unwrap_or_else(|| "0".into()),
            Some(b'r') => {
                has_rank = true;
                rank.map_or(0, |rank| rank.number).to_string()
            }
            _ => bail!("in {}, % must be followed by h, p, r, j or another %", template.display()),
        };
        name.extend(value.replace('/', "_").bytes());
    }
    Ok(with_rank(OsString::from_vec(name).into(), rank.filter(|_| !has_rank)))
}

fn with_rank(path: PathBuf, rank: Option<Rank>) -> PathBuf {
    let is_device = || path.metadata().is_ok_and(|found| !found.is_file());
    let Some(rank) = rank.filter(|rank| rank.is_one_of_several() && !is_device()) else { return path };
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-rank{}", rank.number));
    path.extension().into_iter().for_each(|extension| name.extend([OsStr::new("."), extension]));
    path.with_file_name(name)
}
