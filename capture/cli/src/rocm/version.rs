//! A runtime's version, read from files so that it need not be loaded.

use super::{Runtime, matching};

/// ROCr keeps this in its read-only data, before the text that `HSA_AMD_SYSTEM_INFO_BUILD_VERSION` returns.
const BUILD_ID_MARK: &[u8] = b"ROCR BUILD ID: ";

impl Runtime {
    /// Such as `1.18.0 (ROCm 7.2.4)`.
    pub fn version(&self) -> String {
        let build = self.build_id().unwrap_or_else(|| "of unknown version".into());
        match self.rocm_release() {
            Some(release) => format!("{build} (ROCm {release})"),
            None => build,
        }
    }

    fn build_id(&self) -> Option<String> {
        let bytes = std::fs::read(&self.file).ok()?;
        let after_mark = &bytes[memchr::memmem::find(&bytes, BUILD_ID_MARK)? + BUILD_ID_MARK.len()..];
        let text = std::ffi::CStr::from_bytes_until_nul(after_mark).ok()?;
        Some(text.to_string_lossy().trim_matches('"').to_owned())
    }

    /// An installation has its release in `.info/version`, and a wheel in the name of its metadata folder.
    fn rocm_release(&self) -> Option<String> {
        let root = self.file.parent()?.parent()?;
        if let Ok(text) = std::fs::read_to_string(root.join(".info/version")) {
            return text.lines().next().map(String::from);
        }
        let wheel = root.file_name()?.to_str()?.strip_prefix('_')?;
        let folder = matching(root.parent()?, &format!("{wheel}-*.dist-info")).pop()?;
        Some(folder.file_stem()?.to_str()?.rsplit_once('-')?.1.to_owned())
    }
}
