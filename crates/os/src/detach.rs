use std::io;
use std::process::{Child, Command};

/// Starts a child that outlives this process and its terminal. It inherits no open file but the three that
/// `command` gives it, so that nobody who reads a pipe of ours is kept waiting for its end.
#[cfg(unix)]
#[allow(unsafe_code)]
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    use std::os::fd::{BorrowedFd, RawFd};
    use std::os::unix::process::CommandExt;

    use rustix::io::{FdFlags, fcntl_setfd};

    // Where the folder is missing, as in a bare chroot, there is no way to know them.
    let mut listing = std::fs::read_dir("/dev/fd").ok();
    let open = listing.iter_mut().flatten().flatten();
    let open = open.filter_map(|entry| entry.file_name().to_str()?.parse::<RawFd>().ok());
    for descriptor in open.filter(|descriptor| *descriptor > 2) {
        // SAFETY: it was just listed as open, and only its close-on-exec flag changes.
        let _ = fcntl_setfd(unsafe { BorrowedFd::borrow_raw(descriptor) }, FdFlags::CLOEXEC);
    }
    // SAFETY: `setsid` is one system call, which is allowed between fork and exec.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }.spawn()
}

/// Starts a child that outlives this process and its console.
#[cfg(windows)]
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    use std::os::windows::process::CommandExt;

    const DETACHED_PROCESS: u32 = 0x8;
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
    command.creation_flags(DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP).spawn()
}
