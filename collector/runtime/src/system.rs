//! The system calls that `std` lacks. All of this crate's `unsafe` is here.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::process::Command;

pub(crate) use self::calls::*;

#[cfg(target_os = "linux")]
mod calls {
    use std::os::fd::{AsRawFd, FromRawFd};
    use std::os::unix::process::CommandExt;
    use std::{mem, ptr};

    use super::*;

    /// The process at the other end, unless it is another user's.
    pub fn own_peer(socket: &UnixStream) -> io::Result<u32> {
        let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let mut bytes = size_of_val(&peer) as libc::socklen_t;
        let (socket, into) = (socket.as_raw_fd(), (&raw mut peer).cast());
        // SAFETY: `peer` is the structure that this option fills, and `bytes` is its size.
        let result = unsafe {
            libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, into, &mut bytes)
        };
        // SAFETY: it takes nothing and cannot fail.
        let is_own = result == 0 && peer.uid == unsafe { libc::geteuid() };
        if is_own { Ok(peer.pid as u32) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }

    /// Fills `into` with one message, and returns the file that came with it.
    pub fn receive_with_file(socket: &UnixStream, into: &mut [u8]) -> io::Result<File> {
        #[repr(C)]
        struct Control {
            header: libc::cmsghdr,
            file: libc::c_int,
        }
        let mut part = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        // SAFETY: both are plain C structures, for which zeros are valid.
        let (mut control, mut message): (Control, libc::msghdr) = unsafe { mem::zeroed() };
        message.msg_iov = &raw mut part;
        message.msg_iovlen = 1;
        message.msg_control = (&raw mut control).cast();
        message.msg_controllen = (size_of::<libc::cmsghdr>() + size_of::<libc::c_int>()) as _;
        let flags = libc::MSG_CMSG_CLOEXEC | libc::MSG_WAITALL;
        // SAFETY: the message points at `part` and `control`, which outlive the call.
        let received = unsafe { libc::recvmsg(socket.as_raw_fd(), &mut message, flags) };
        if received < 0 || control.header.cmsg_type != libc::SCM_RIGHTS {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // SAFETY: the kernel has just opened this descriptor for us, and nothing else owns it.
        let file = unsafe { File::from_raw_fd(control.file) };
        if received as usize == into.len() {
            Ok(file)
        } else {
            Err(io::ErrorKind::InvalidData.into())
        }
    }

    /// Makes this process the parent of every orphan below it, and has `command` die with it.
    pub fn adopt_descendants(command: &mut Command) {
        // SAFETY: this option takes a number and touches no memory.
        unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
        let die_with_parent = || {
            // SAFETY: likewise.
            unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
            Ok(())
        };
        // SAFETY: the closure makes one system call, which is safe after a fork.
        unsafe { command.pre_exec(die_with_parent) };
    }

    /// Ends a child of this process, and waits for that.
    pub fn end_child(process: u32) {
        // SAFETY: neither call touches memory.
        unsafe {
            libc::kill(process as libc::pid_t, libc::SIGKILL);
            libc::waitpid(process as libc::pid_t, ptr::null_mut(), 0);
        }
    }
}

/// There are no stand-ins for other systems, so none of these is reached.
#[cfg(not(target_os = "linux"))]
mod calls {
    use super::*;

    pub fn own_peer(_: &UnixStream) -> io::Result<u32> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn receive_with_file(_: &UnixStream, _: &mut [u8]) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn adopt_descendants(_: &mut Command) {}

    pub fn end_child(_: u32) {}
}
