//! Where the capture's chunks go: straight to its file, or to a flight recorder in memory.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use rcap_code::Instalment;
use rcap_format::{Effort, End, Error, Metadata, Writer};

use crate::flight::{Flight, Limits, OpenWork};
use crate::syncer::{self, Syncer};

/// What a [`Writer`] of the recorder's writes to.
pub enum Out {
    File(Arc<File>),
    Memory(Vec<u8>),
}

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => file.write(bytes),
            Self::Memory(memory) => memory.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Store {
    file: Arc<File>,
    destination: Destination,
    syncer: Option<Syncer>,
}

enum Destination {
    File(Box<Writer<Out>>),
    Flight(Box<Flight>),
}

impl Store {
    pub fn new(file: File, metadata: Metadata, keep_last: Option<Limits>) -> Result<Self, Error> {
        let file = Arc::new(file);
        let destination = match keep_last {
            Some(limits) => Destination::Flight(Box::new(Flight::start(&file, metadata, limits)?)),
            None => {
                let mut writer = Writer::new(Out::File(file.clone()), Effort::Fast)?;
                writer.metadata(&metadata)?;
                Destination::File(Box::new(writer))
            }
        };
        Ok(Self { file, destination, syncer: None })
    }

    /// Goes on in `file`, which has what has been written so far.
    pub fn continue_in(&mut self, file: File) {
        self.file = Arc::new(file);
        if let Destination::File(writer) = &mut self.destination {
            *writer.get_mut() = Out::File(self.file.clone());
        }
    }

    pub fn keep_synced(&mut self) -> io::Result<()> {
        self.syncer = Some(Syncer::start(self.file.clone())?);
        Ok(())
    }

    /// Fails if what was written has not reached the disk.
    pub fn check(&mut self) -> Result<(), Error> {
        Ok(self.syncer.take_if(|syncer| syncer.has_failed()).map_or(Ok(()), Syncer::stop)?)
    }

    pub fn file(&self) -> Arc<File> {
        self.file.clone()
    }

    pub fn flight(&mut self) -> Option<&mut Flight> {
        match &mut self.destination {
            Destination::File(_) => None,
            Destination::Flight(flight) => Some(flight),
        }
    }

    pub fn metadata(&mut self, metadata: Metadata) -> Result<(), Error> {
        match &mut self.destination {
            Destination::File(writer) => writer.metadata(&metadata),
            Destination::Flight(flight) => flight.metadata(metadata),
        }
    }

    /// Returns whether there was room for it.
    pub fn code(&mut self, instalment: &Instalment) -> Result<bool, Error> {
        match &mut self.destination {
            Destination::File(writer) => instalment.write(writer).map(|()| true),
            Destination::Flight(flight) => flight.code(instalment),
        }
    }

    pub fn writer(&mut self) -> &mut Writer<Out> {
        match &mut self.destination {
            Destination::File(writer) => writer,
            Destination::Flight(flight) => flight.writer(),
        }
    }

    pub fn finish(self, end: End) -> Result<(), Error> {
        match self.destination {
            Destination::File(writer) => drop(writer.finish(end)?),
            Destination::Flight(flight) => flight.excerpt(OpenWork::default()).write_over(&self.file, end)?,
        }
        Ok(match self.syncer {
            Some(syncer) => syncer.finish(&self.file),
            None => syncer::sync(&self.file),
        }?)
    }
}
