/// Asks that the calling thread, which runs only briefly each time, is run soon after it wakes.
///
/// Linux 6.12 and later let a thread ask for a shorter time slice, and then let it go ahead of threads with
/// longer ones. It gets no more of the processor for that, and needs no privilege. Elsewhere this does nothing.
pub fn wake_promptly() {
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    // SAFETY: `sched_attr` is plain numbers, and both calls are told its size and touch nothing else.
    unsafe {
        const SLICE_NANOSECONDS: u64 = 100_000;
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let size = size_of::<libc::sched_attr>() as libc::c_uint;
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
        {
            attributes.sched_runtime = SLICE_NANOSECONDS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
