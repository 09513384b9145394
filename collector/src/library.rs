//! The kernels in AMD binaries: a code object, a bundle, a host program, or a wheel of those.
//!
//! A library may hold thousands in a gigabyte. So the file is mapped, listing it keeps only names,
//! and just the few code objects that are in use lie unpacked.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use trace_sim::internal::{KernelFile, LoadedKernel};
use trace_sim_amdgcn::{Contents, Packed};
use zip::ZipArchive;

use crate::{Error, LaunchFile, describe_io_error};

const ZIP: &[u8] = b"PK\x03\x04";
const MAGICS: [&[u8]; 3] = [b"\x7fELF", b"CCOB", b"__CLANG_OFFLOAD_BUNDLE__"];
/// What one file of an archive may hold, and all of them together.
const MOST_MEMBER_BYTES: u64 = 1 << 30;
const MOST_ARCHIVE_BYTES: u64 = 16 << 30;
/// How many unpacked files, bundles and code objects are kept, of each.
const KEPT: usize = 3;

/// Whether a file that starts so may hold AMD code.
pub(crate) fn may_hold_code(head: &[u8]) -> bool {
    head.starts_with(ZIP) || MAGICS.iter().any(|magic| head.starts_with(magic))
}

/// Where a code object lies.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    /// The file in the archive, or 0.
    member: usize,
    /// The bundle in that, and the object in the bundle.
    part: usize,
    object: usize,
}

struct Object {
    place: Place,
    target: String,
    /// The name of its file in the archive.
    member: Option<String>,
}

struct Kernel {
    symbol: String,
    /// An index into the library's objects, and one into that object's kernels.
    object: usize,
    index: usize,
}

/// The last few values that were made.
struct Recent<K, V>(Mutex<VecDeque<(K, V)>>);

impl<K: PartialEq, V: Clone> Recent<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get(&self, key: K, make: impl FnOnce() -> Result<V, Error>) -> Result<V, Error> {
        // The lock is held while it is made, so that threads which want the same one make it once.
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, value)) = recent.iter().find(|it| it.0 == key) {
            return Ok(value.clone());
        }
        recent.truncate(KEPT - 1);
        let value = make()?;
        recent.push_front((key, value.clone()));
        Ok(value)
    }
}

pub(crate) struct Library {
    path: PathBuf,
    bytes: Bytes,
    archive: Option<ZipArchive<Cursor<Bytes>>>,
    objects: Vec<Object>,
    kernels: Vec<Kernel>,
    has_several_targets: bool,
    /// What it has code for that cannot be simulated.
    unsupported: BTreeSet<String>,
    parts: Recent<usize, Arc<[Packed]>>,
    unpacked: Recent<(usize, usize), Arc<[Packed]>>,
    loaded: Recent<Place, Arc<dyn KernelFile>>,
}

impl Library {
    /// Lists the file at `content`, which reports call `path`.
    pub fn open(content: &Path, path: &Path) -> Result<Self, Error> {
        let failed = |error| Error::new(describe_io_error(&error));
        let file = File::open(content).map_err(failed)?;
        #[expect(unsafe_code, reason = "a library may be larger than memory")]
        // SAFETY: the map is only read, and every offset in it is checked. As with any mapped file,
        // another process must not shorten it meanwhile.
        let bytes = Bytes::from_owner(unsafe { memmap2::Mmap::map(&file) }.map_err(failed)?);
        let archive = bytes.starts_with(ZIP).then(|| ZipArchive::new(Cursor::new(bytes.clone())));
        let damaged = |error| Error::new(format!("byte 0x0: this archive is damaged: {error}"));
        let mut library = Self {
            path: path.into(),
            archive: archive.transpose().map_err(damaged)?,
            bytes,
            objects: Vec::new(),
            kernels: Vec::new(),
            has_several_targets: false,
            unsupported: BTreeSet::new(),
            parts: Recent::new(),
            unpacked: Recent::new(),
            loaded: Recent::new(),
        };
        if library.archive.as_ref().and_then(ZipArchive::decompressed_size)
            > Some(MOST_ARCHIVE_BYTES.into())
        {
            return Err(Error::new("byte 0x0: an archive may hold 16 GiB at most"));
        }
        for member in 0..library.archive.as_ref().map_or(1, ZipArchive::len) {
            library.list(member).map_err(|error| library.in_member(member, error))?;
        }
        library.has_several_targets =
            library.objects.windows(2).any(|it| it[0].target != it[1].target);
        Ok(library)
    }

    pub fn has_kernels(&self) -> bool {
        !self.kernels.is_empty()
    }

    /// Why it has none, if it has code for AMD GPUs all the same.
    pub fn refusal(&self) -> Option<String> {
        let all = Vec::from_iter(self.unsupported.iter().cloned()).join(", ");
        match (self.objects.len(), self.unsupported.len()) {
            (0, 0) => None,
            (0, _) => Some(format!("this has code only for {all}; gfx9 to gfx12 are supported")),
            _ => Some("this AMD binary holds no kernel".into()),
        }
    }

    fn list(&mut self, member: usize) -> Result<(), Error> {
        for part in 0..self.parts_of(member)?.len() {
            for (object, packed) in self.objects_of(member, part)?.iter().enumerate() {
                let contents = Contents::of(packed)?;
                if !contents.is_supported {
                    self.unsupported.insert(contents.target);
                    continue;
                }
                let kernel = |(index, symbol)| Kernel { symbol, object: self.objects.len(), index };
                self.kernels.extend(contents.kernels.into_iter().enumerate().map(kernel));
                let place = Place { member, part, object };
                self.objects.push(Object {
                    place,
                    target: contents.target,
                    member: self.member_name(member),
                });
            }
        }
        Ok(())
    }

    fn member_name(&self, member: usize) -> Option<String> {
        self.archive.as_ref()?.name_for_index(member).map(String::from)
    }

    fn in_member(&self, member: usize, error: Error) -> Error {
        match self.member_name(member) {
            Some(name) => Error::new(format!("in {name}: {}", error.message)),
            None => error,
        }
    }

    /// A file of the archive, or nothing if it cannot hold code.
    fn extract(mut archive: ZipArchive<Cursor<Bytes>>, member: usize) -> Result<Bytes, Error> {
        let mut file = archive.by_index(member).map_err(|error| Error::new(error.to_string()))?;
        let (start, size) = (file.header_start(), file.size());
        let fault =
            |problem: String| Error::new(format!("byte {start:#x} of the archive: {problem}"));
        let mut bytes = Vec::new();
        let mut read = |most: u64, bytes: &mut Vec<u8>| {
            file.by_ref().take(most).read_to_end(bytes).map_err(|error| fault(error.to_string()))
        };
        read(64, &mut bytes)?;
        if !MAGICS.iter().any(|magic| bytes.starts_with(magic)) {
            return Ok(Bytes::new());
        } else if size > MOST_MEMBER_BYTES {
            return Err(fault(
                "a binary in an archive may hold 1 GiB at most; unpack it first".into(),
            ));
        }
        read(size, &mut bytes)?;
        if bytes.len() as u64 > size {
            return Err(fault(format!("a member holds more than the {size} bytes that it states")));
        }
        Ok(bytes.into())
    }

    fn parts_of(&self, member: usize) -> Result<Arc<[Packed]>, Error> {
        self.parts.get(member, || {
            let own = self.archive.clone().map(|archive| Self::extract(archive, member));
            Ok(trace_sim_amdgcn::parts(own.unwrap_or_else(|| Ok(self.bytes.clone()))?)?.into())
        })
    }

    fn objects_of(&self, member: usize, part: usize) -> Result<Arc<[Packed]>, Error> {
        self.unpacked.get((member, part), || {
            Ok(trace_sim_amdgcn::unpack(&self.parts_of(member)?[part])?.into())
        })
    }

    /// Calls `work` with the code object of a kernel, and the kernel's index there.
    fn with_object<T>(
        &self,
        kernel: usize,
        work: impl FnOnce(&dyn KernelFile, usize) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Kernel { object, index, .. } = self.kernels[kernel];
        let place = self.objects[object].place;
        let load = || {
            let packed = &self.objects_of(place.member, place.part)?[place.object];
            trace_sim_amdgcn::parse_object(packed, &self.path).map(Arc::from)
        };
        let file =
            self.loaded.get(place, load).map_err(|error| self.in_member(place.member, error))?;
        work(&*file, index)
    }
}

impl KernelFile for Library {
    fn names(&self) -> Vec<&str> {
        self.kernels.iter().map(|kernel| &*kernel.symbol).collect()
    }

    fn load(&self, index: usize, launch: &LaunchFile) -> Result<LoadedKernel, Error> {
        self.with_object(index, |file, index| file.load(index, launch))
    }

    fn target(&self, index: usize) -> Option<String> {
        Some(self.objects[self.kernels[index].object].target.clone())
    }

    fn place(&self, index: usize) -> Option<String> {
        let object = &self.objects[self.kernels[index].object];
        let target = || self.has_several_targets.then(|| object.target.clone());
        object.member.clone().or_else(target)
    }

    fn unsupported(&self) -> Vec<String> {
        self.unsupported.iter().cloned().collect()
    }

    fn disassembly(&self, index: usize) -> Result<String, Error> {
        self.with_object(index, |file, index| file.disassembly(index))
    }
}
