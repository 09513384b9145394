//! Carries NoC requests between tiles.

use std::borrow::Cow;
use std::num::NonZeroU32;

use trace_formats::Digest;
use trace_sim::mix;

use super::Machine;
use crate::arch::Xy;
use crate::memory::Ram;
use crate::tile::address::PRIVATE;
use crate::tile::{Delivery, Request, RequestKind, Stop};

/// The other end of a request.
enum Remote {
    /// A simulated tile, and an address in its L1.
    Near(usize, u32),
    Far(Xy),
}

impl Machine<'_> {
    pub(super) fn carry(&mut self, sender: usize, request: &Request) -> Result<(), Stop> {
        let Request { who, local_address, bytes, .. } = *request;
        if bytes == 0 {
            return Ok(());
        }
        let data = match request.kind {
            RequestKind::Read => {
                return request.tiles.iter().try_for_each(|&tile| self.read(sender, tile, request));
            }
            RequestKind::Write => {
                self.turn(sender).read_for_transfer(who, local_address, bytes, request.local_path())
            }
            RequestKind::Inline(value) | RequestKind::Add(value) => {
                Ram::of_word(value).slice(0, bytes)
            }
        };
        request.tiles.iter().try_for_each(|&tile| self.write(sender, tile, request, &data))
    }

    fn remote(&mut self, sender: usize, xy: Xy, request: &Request) -> Result<Remote, Stop> {
        let is_launched = self.host.is_some_and(|host| host.recording.launched.contains(&xy));
        let Some(&tile) = self.positions.get(&xy) else {
            return match is_launched {
                true => Err(Stop::Lost(format!(
                    "it reaches {xy}, which it did not under the first schedule"
                ))),
                false => Ok(Remote::Far(self.setting.arch.canonical(xy, request.noc))),
            };
        };
        let Ok(address @ ..PRIVATE) = u32::try_from(request.remote_address) else {
            let register = request.remote_address;
            return Err(Stop::Lost(format!(
                "a NoC request to register {register:#x} of {xy} is not modelled"
            )));
        };
        self.links.insert((self.tiles[sender].xy, xy));
        Ok(Remote::Near(tile, address))
    }

    fn read(&mut self, sender: usize, xy: Xy, request: &Request) -> Result<(), Stop> {
        let Request { who, local_address, bytes, .. } = request.clone();
        let path = request.local_path();
        let data = match (self.remote(sender, xy, request)?, self.host) {
            (Remote::Near(tile, address), _) if (tile, address) == (sender, local_address) => {
                return Ok(());
            }
            (Remote::Near(tile, address), _) => {
                self.turn(tile).read_remotely(who, address, bytes, path)
            }
            (Remote::Far(xy), Some(host)) => self.far.read(
                xy,
                request.remote_address,
                bytes,
                host.position,
                &host.recording.data,
            ),
            (Remote::Far(_), None) => Ram::unknown(bytes),
        };
        let delivery = Delivery { path, follows: None, atomic: false, digest: self.digest(&data) };
        self.turn(sender).store_l1(
            who,
            local_address,
            bytes,
            |l1| l1.paste(local_address, &data),
            Some(delivery),
        );
        Ok(())
    }

    fn write(&mut self, sender: usize, xy: Xy, request: &Request, data: &Ram) -> Result<(), Stop> {
        let (tile, address) = match self.remote(sender, xy, request)? {
            Remote::Near(tile, address) => (tile, address),
            Remote::Far(xy) => {
                if let (Cow::Owned(far), Some(host)) = (&mut self.far, self.host) {
                    far.write(
                        xy,
                        request.remote_address,
                        request.bytes,
                        host.position.saturating_sub(1),
                        None,
                    );
                }
                return Ok(());
            }
        };
        // A multicast that includes its sender writes the source onto itself, which changes
        // nothing.
        if matches!(request.kind, RequestKind::Write)
            && (tile, address) == (sender, request.local_address)
        {
            return Ok(());
        }
        let atomic = matches!(request.kind, RequestKind::Add(_));
        if atomic {
            self.tiles[tile].add_flag_word(address);
        }
        let digest = if atomic { None } else { self.digest(data) };
        let delivery =
            Delivery { path: request.remote_path(xy), follows: request.follows(), atomic, digest };
        let change = |l1: &mut Ram| match request.kind {
            RequestKind::Add(step) => {
                l1.store(address, 4, l1.load(address, 4).combine(step, u32::wrapping_add))
            }
            _ => l1.paste(address, data),
        };
        self.turn(tile).store_l1(request.who, address, request.bytes, change, Some(delivery));
        Ok(())
    }

    /// Tells two writes of one instruction apart. Unknown data is taken to differ from all other
    /// data.
    fn digest(&self, data: &Ram) -> Digest {
        let seed = if data.is_known() { 0 } else { self.trace.serial };
        let word = |chunk: &[u8]| chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let hash = data.bytes.chunks(8).map(word).fold(mix(1, seed), mix);
        NonZeroU32::new((hash >> 32) as u32 | 1)
    }
}
