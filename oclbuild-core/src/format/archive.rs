//! The container of bundles and packs: named items, sorted, each under its own checksum.
//!
//! ```text
//! archive = magic[16] version:u32 count:u32 length:u64 slots-crc:u32 slot{count} item{count}
//! slot    = offset:u64 name-length:u32 value-length:u32 item-crc:u32
//! item    = name value
//! ```
//!
//! Integers are little-endian, checksums are CRC-32, and `length` and `offset` count from the
//! first byte of the magic. Opening reads only the header and a look-up is a binary search, so
//! neither slows down as an archive grows.

use std::collections::BTreeMap;

use crate::format::codec::{FormatError, take, take_header};

const HEADER: usize = 36;
const SLOT: usize = 20;

/// What tells one kind of archive from another.
pub struct Format {
    /// The first bytes.
    pub magic: [u8; 16],
    /// The version that this release writes and reads.
    pub version: u32,
}

/// The items of an archive that is yet to be written.
pub type Items = BTreeMap<Vec<u8>, Vec<u8>>;

impl Format {
    /// Lays out `items` as an archive.
    #[inline]
    pub fn write(&self, items: &Items) -> Vec<u8> {
        let mut slots = Vec::with_capacity(items.len() * SLOT);
        let mut offset = HEADER + items.len() * SLOT;
        for (name, value) in items {
            let mut crc = crc32fast::Hasher::new();
            crc.update(name);
            crc.update(value);
            slots.extend((offset as u64).to_le_bytes());
            slots.extend((name.len() as u32).to_le_bytes());
            slots.extend((value.len() as u32).to_le_bytes());
            slots.extend(crc.finalize().to_le_bytes());
            offset += name.len() + value.len();
        }
        let mut bytes = Vec::with_capacity(offset);
        bytes.extend(self.magic);
        bytes.extend(self.version.to_le_bytes());
        bytes.extend((items.len() as u32).to_le_bytes());
        bytes.extend((offset as u64).to_le_bytes());
        bytes.extend(crc32fast::hash(&slots).to_le_bytes());
        bytes.extend_from_slice(&slots);
        for (name, value) in items {
            bytes.extend_from_slice(name);
            bytes.extend_from_slice(value);
        }
        bytes
    }

    /// Opens the archive at the start of `bytes`; other bytes may follow it.
    pub fn open<'a>(&self, bytes: &'a [u8]) -> Result<Archive<'a>, FormatError> {
        let mut rest = bytes;
        take_header(&mut rest, &self.magic, self.version)?;
        let count = u32::from_le_bytes(take(&mut rest)?) as usize;
        let length = u64::from_le_bytes(take(&mut rest)?);
        let slots_crc = u32::from_le_bytes(take(&mut rest)?);
        let bytes = usize::try_from(length).ok().and_then(|n| bytes.get(..n));
        let bytes = bytes.ok_or(FormatError::Cut)?;
        let slots = bytes.get(HEADER..count.saturating_mul(SLOT).saturating_add(HEADER));
        Ok(Archive {
            bytes,
            slots: slots.ok_or(BAD_INDEX)?.as_chunks().0,
            slots_crc,
        })
    }
}

const BAD_INDEX: FormatError = FormatError::Damaged("its index is wrong");

/// An archive, read in place.
#[derive(Clone, Copy)]
pub struct Archive<'a> {
    bytes: &'a [u8],
    slots: &'a [[u8; SLOT]],
    slots_crc: u32,
}

struct Item<'a> {
    whole: &'a [u8],
    name: &'a [u8],
    value: &'a [u8],
    crc: u32,
}

impl<'a> Item<'a> {
    fn checked_value(&self) -> Result<&'a [u8], FormatError> {
        (crc32fast::hash(self.whole) == self.crc)
            .then_some(self.value)
            .ok_or(FormatError::Damaged("a checksum does not match"))
    }
}

impl<'a> Archive<'a> {
    fn item(&self, mut slot: &[u8]) -> Option<Item<'a>> {
        let offset = usize::try_from(u64::from_le_bytes(take(&mut slot).ok()?)).ok()?;
        let mut word = || take(&mut slot).ok().map(u32::from_le_bytes);
        let (name, value, crc) = (word()? as usize, word()? as usize, word()?);
        let whole = self.bytes.get(offset..)?.get(..name.checked_add(value)?)?;
        let (name, value) = whole.split_at(name);
        Some(Item {
            whole,
            name,
            value,
            crc,
        })
    }

    fn items_from(self, name: &[u8]) -> impl Iterator<Item = Item<'a>> + use<'a> {
        let before = |slot: &[u8; SLOT]| self.item(slot).is_some_and(|item| item.name < name);
        let slots = &self.slots[self.slots.partition_point(before)..];
        slots.iter().map_while(move |slot| self.item(slot))
    }

    /// The archive's own bytes.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// A checksum that depends on every item.
    pub fn checksum(&self) -> u32 {
        self.slots_crc
    }

    /// The value of the item `name`, with its checksum verified.
    pub fn get(&self, name: &[u8]) -> Result<Option<&'a [u8]>, FormatError> {
        let item = self.items_from(name).next().filter(|it| it.name == name);
        item.map(|item| item.checked_value()).transpose()
    }

    /// What follows `tag` in each name that starts with it, in order.
    pub fn names(self, tag: u8) -> impl Iterator<Item = &'a [u8]> {
        let items = self.items_from(&[tag]);
        items.map_while(move |item| item.name.strip_prefix(&[tag]))
    }

    /// Checks every byte.
    pub fn verify(&self) -> Result<(), FormatError> {
        if crc32fast::hash(self.slots.as_flattened()) != self.slots_crc {
            return Err(BAD_INDEX);
        }
        let mut end = HEADER + self.slots.len() * SLOT;
        for slot in self.slots {
            let item = self.item(slot).ok_or(BAD_INDEX)?;
            end += item.whole.len();
            // Checked as we go, so that overlapping items cannot make this quadratic.
            if end > self.bytes.len() {
                return Err(BAD_INDEX);
            }
            item.checked_value()?;
        }
        (end == self.bytes.len()).then_some(()).ok_or(BAD_INDEX)
    }
}

/// The name of an item of the kind `tag`.
pub fn tagged(tag: u8, name: impl AsRef<[u8]>) -> Vec<u8> {
    [&[tag], name.as_ref()].concat()
}
