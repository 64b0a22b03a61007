//! Writes a thin pack, copying the history's own compressed entries wherever it can.

use std::{
    collections::HashMap,
    io::{self, Write},
};

use flate2::{Compression, write::ZlibEncoder};
use gix::{
    ObjectId, hashtable,
    objs::{FindExt, Kind},
};
use gix_pack::{
    Find as _,
    data::{
        Entry, Version,
        entry::{Header, Location},
        header,
    },
};

use super::{Odb, delta, novelty::Object};
use crate::wire::{HASH, PackSize};

/// Git's own default for the length of a chain of deltas.
const DEEPEST_NEW_DELTA: u32 = 50;
/// What an object adds to the index and to its entry's header, at most.
const OVERHEAD_PER_OBJECT: u64 = 64;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Read(#[from] gix::Error),
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// Writes a pack of exactly `objects`. A delta's base is one of them, or the `earlier` of one.
pub fn write(odb: &Odb, objects: &[Object], out: impl Write) -> Result<PackSize, Failure> {
    let mut cut = Cut {
        odb,
        objects,
        positions: objects.iter().enumerate().map(|(at, object)| (object.id, at)).collect(),
        stored: Vec::new(),
        written: vec![None; objects.len()],
        borrowed: hashtable::HashMap::default(),
        deflater: ZlibEncoder::new(Vec::new(), Compression::new(2)),
        out: gix::hash::io::Write::new(out, HASH),
        offset: header::SIZE as u64,
    };
    cut.stored = cut.reusable_entries()?;
    let count = u32::try_from(objects.len()).map_err(io::Error::other)?;
    cut.out.write_all(&header::encode(Version::V2, count))?;
    for position in 0..objects.len() {
        cut.write_with_bases(position)?;
    }
    let checksum = cut.out.hash.try_finalize()?;
    cut.out.inner.write_all(checksum.as_slice())?;
    cut.out.inner.flush()?;

    let sent = cut.offset + checksum.as_slice().len() as u64;
    // Deflating at the fastest level makes random bytes an eighth longer.
    let borrowed: u64 = cut.borrowed.values().map(|size| size + size / 8).sum();
    let overhead = OVERHEAD_PER_OBJECT * (objects.len() + cut.borrowed.len()) as u64;
    Ok(PackSize { sent, stored: sent + borrowed + overhead })
}

struct Cut<'a, W> {
    odb: &'a Odb,
    objects: &'a [Object],
    positions: hashtable::HashMap<ObjectId, usize>,
    stored: Vec<Option<Stored>>,
    written: Vec<Option<Written>>,
    /// The sizes of the delta bases that the worker has to supply.
    borrowed: hashtable::HashMap<ObjectId, u64>,
    deflater: ZlibEncoder<Vec<u8>>,
    out: gix::hash::io::Write<W>,
    offset: u64,
}

/// An entry of the history's packs that is whole, or a delta on another of the cut's objects.
struct Stored {
    location: Location,
    base: Option<usize>,
}

#[derive(Clone, Copy)]
struct Written {
    offset: u64,
    depth: u32,
}

impl<W: Write> Cut<'_, W> {
    fn reusable_entries(&self) -> Result<Vec<Option<Stored>>, Failure> {
        let mut buffer = Vec::new();
        let locate = |object: &Object| self.odb.location_by_oid(&object.id, &mut buffer);
        let locations: Vec<_> = self.objects.iter().map(locate).collect::<Result<_, _>>()?;
        let by_place: HashMap<_, _> = (locations.iter().enumerate())
            .filter_map(|(at, found)| found.as_ref().map(|it| ((it.pack_id, it.pack_offset), at)))
            .collect();
        let reusable = |location: &Location| {
            let (entry, _) = self.entry(location).ok()?;
            // A base must come from the same pack, or two packs' deltas could form a cycle.
            let base = match entry.header {
                Header::OfsDelta { base_distance } => {
                    let offset = entry.checked_base_pack_offset(base_distance)?;
                    Some(*by_place.get(&(location.pack_id, offset))?)
                }
                Header::RefDelta { base_id } => {
                    let base = *self.positions.get(&base_id)?;
                    Some((locations[base].as_ref()?.pack_id == location.pack_id).then_some(base)?)
                }
                _ => None,
            };
            Some(Stored { location: location.clone(), base })
        };
        Ok(locations.iter().map(|location| reusable(location.as_ref()?)).collect())
    }

    fn entry(&self, location: &Location) -> gix::Result<(Entry, Vec<u8>)> {
        let bytes = self.odb.entry_by_location(location).map(|it| it.data).unwrap_or_default();
        Ok((Entry::from_bytes(&bytes, location.pack_offset, HASH)?, bytes))
    }

    fn write_with_bases(&mut self, position: usize) -> Result<(), Failure> {
        let mut chain = Vec::new();
        let mut next = Some(position);
        while let Some(position) = next.filter(|&at| self.written[at].is_none()) {
            let stored = self.stored[position].take();
            next = stored.as_ref().and_then(|stored| stored.base);
            chain.push((position, stored));
        }
        for (position, stored) in chain.into_iter().rev() {
            let offset = self.offset;
            // A history keeps a file's newest version whole, but the worker holds an older one.
            let base = match &stored {
                Some(Stored { base: Some(_), .. }) => None,
                Some(_) => self.base_for(position).filter(|(_, written)| written.is_none()),
                None => self.base_for(position),
            };
            let delta = base.map(|base| self.write_delta(position, base)).transpose()?.flatten();
            let depth = match (delta, stored) {
                (Some(depth), _) => depth,
                (None, Some(stored)) => self.copy(&stored)?,
                (None, None) => self.write_whole(position).map(|()| 0)?,
            };
            self.written[position] = Some(Written { offset, depth });
        }
        Ok(())
    }

    /// Returns the entry's depth.
    fn copy(&mut self, stored: &Stored) -> Result<u32, Failure> {
        let (entry, bytes) = self.entry(&stored.location)?;
        let base = stored.base.and_then(|base| self.written[base]);
        let header = base.map_or(entry.header, |base| self.delta_on(base));
        self.append(header, entry.decompressed_size, &bytes[entry.header_size()..])?;
        Ok(base.map_or(0, |base| base.depth + 1))
    }

    /// Writes an object as a new delta, where that pays. Returns the entry's depth.
    fn write_delta(
        &mut self,
        position: usize,
        (base_id, written): (ObjectId, Option<Written>),
    ) -> Result<Option<u32>, Failure> {
        let (mut buffer, mut base_buffer) = (Vec::new(), Vec::new());
        let object = self.odb.find(&self.objects[position].id, &mut buffer)?.data;
        let base = self.odb.find(&base_id, &mut base_buffer)?.data;
        let Some(delta) = delta::encode(base, object) else { return Ok(None) };
        if written.is_none() {
            self.borrowed.insert(base_id, base.len() as u64);
        }
        let header = written.map_or(Header::RefDelta { base_id }, |base| self.delta_on(base));
        self.deflate(header, &delta)?;
        Ok(Some(written.map_or(1, |base| base.depth + 1)))
    }

    fn write_whole(&mut self, position: usize) -> Result<(), Failure> {
        let mut buffer = Vec::new();
        let object = self.odb.find(&self.objects[position].id, &mut buffer)?;
        let header = match object.kind {
            Kind::Tree => Header::Tree,
            Kind::Blob => Header::Blob,
            Kind::Commit => Header::Commit,
            Kind::Tag => Header::Tag,
        };
        Ok(self.deflate(header, object.data)?)
    }

    /// The latest earlier version that is in the pack already, or that the worker holds.
    fn base_for(&self, mut position: usize) -> Option<(ObjectId, Option<Written>)> {
        loop {
            let id = self.objects[position].earlier?;
            let Some(&earlier) = self.positions.get(&id) else { return Some((id, None)) };
            match self.written[earlier] {
                Some(base) => return (base.depth < DEEPEST_NEW_DELTA).then_some((id, Some(base))),
                // A revert makes two versions each other's earlier one.
                None if earlier >= position => return None,
                None => position = earlier,
            }
        }
    }

    fn delta_on(&self, base: Written) -> Header {
        Header::OfsDelta { base_distance: self.offset - base.offset }
    }

    fn deflate(&mut self, header: Header, bytes: &[u8]) -> io::Result<()> {
        self.deflater.write_all(bytes)?;
        let compressed = self.deflater.reset(Vec::new())?;
        self.append(header, bytes.len() as u64, &compressed)
    }

    fn append(&mut self, header: Header, size: u64, compressed: &[u8]) -> io::Result<()> {
        self.offset += (header.write_to(size, &mut self.out)? + compressed.len()) as u64;
        self.out.write_all(compressed)
    }
}
