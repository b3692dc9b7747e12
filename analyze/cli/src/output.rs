//! Where a table goes, and in what form.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::bail;
use clap::ValueEnum;
use rcap_analyze::{Error, OutputFile, Table, TableWriter};
use rcap_viewers::terminal;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
    Parquet,
    #[value(alias = "ipc", alias = "feather")]
    Arrow,
}

/// The forms of an output that is not a table.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum TextOrJson {
    #[value(alias = "text")]
    Table,
    Json,
}

#[derive(clap::Args)]
pub struct OutputFlags {
    /// The form of the output [default: by the extension of -o, else table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to this file, which appears whole or not at all
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

/// An output that has been checked and opened before the work begins.
pub struct Output {
    /// `None` for text that people read.
    format: Option<rcap_analyze::Format>,
    file: Option<OutputFile>,
}

impl OutputFlags {
    pub fn open(&self, inputs: &[PathBuf]) -> anyhow::Result<Output> {
        let path = self.output.as_ref().filter(|path| path.as_os_str() != "-");
        let by_extension = || Format::from_str(path?.extension()?.to_str()?, true).ok();
        let format = self.format.or_else(by_extension).unwrap_or(Format::Table);
        if path.is_none() && matches!(format, Format::Parquet | Format::Arrow) && io::stdout().is_terminal() {
            bail!("this format is binary; give -o FILE");
        }
        let format = match format {
            Format::Table => None,
            Format::Csv => Some(rcap_analyze::Format::Csv),
            Format::Json => Some(rcap_analyze::Format::Json),
            Format::Parquet => Some(rcap_analyze::Format::Parquet),
            Format::Arrow => Some(rcap_analyze::Format::Arrow),
        };
        Ok(Output { format, file: path.map(|path| OutputFile::create(path, inputs)).transpose()? })
    }
}

impl Output {
    pub fn is_terminal(&self) -> bool {
        self.file.is_none() && io::stdout().is_terminal()
    }

    pub fn is_for_reading(&self) -> bool {
        self.format.is_none()
    }

    /// Writes the table whose pieces `produce` hands over.
    pub fn table(
        self,
        produce: impl FnOnce(&mut dyn FnMut(Table) -> Result<(), Error>) -> Result<(), Error>,
    ) -> anyhow::Result<()> {
        if self.is_for_reading() {
            let width = terminal::width();
            return self
                .text(|out| produce(&mut |piece| Ok(out.write_all(terminal::table(&piece, width).as_bytes())?)));
        }
        self.data(|writer| produce(&mut |piece| writer.write(&piece)))
    }

    /// Writes a file format.
    pub fn data(mut self, produce: impl FnOnce(&mut TableWriter) -> Result<(), Error>) -> anyhow::Result<()> {
        let mut stdout = BufWriter::new(io::stdout());
        let out: &mut (dyn Write + Send) = self.file.as_mut().map_or(&mut stdout, |file| file);
        let mut writer = TableWriter::new(out, self.format.unwrap_or(rcap_analyze::Format::Csv));
        produce(&mut writer)?;
        writer.finish()?;
        stdout.flush()?;
        Ok(self.file.map_or(Ok(()), OutputFile::commit)?)
    }

    /// Writes styled text. The styles reach only a terminal that wants them.
    pub fn text(self, produce: impl FnOnce(&mut dyn Write) -> Result<(), Error>) -> anyhow::Result<()> {
        let Some(mut file) = self.file else { return Ok(produce(&mut anstream::stdout().lock())?) };
        produce(&mut anstream::StripStream::new(&mut file as &mut dyn Write))?;
        Ok(file.commit()?)
    }
}

/// Writes styled text to standard output.
pub fn print(text: &str) -> io::Result<()> {
    anstream::stdout().lock().write_all(text.as_bytes())
}
