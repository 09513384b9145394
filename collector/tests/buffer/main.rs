//! Debug buffers, written here as `docs/debug-buffer.md` says and compared with traces in the text
//! form.

mod device;
mod dumps;
mod entries;
mod follow;
mod hex;
mod long;
mod losses;
mod specification;
