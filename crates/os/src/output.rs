/// Resolves once whoever read standard output has closed it, even if nothing is written to it. It needs a tokio
/// runtime. For a file, and on Windows, it never does.
#[cfg_attr(unix, allow(unsafe_code))]
pub async fn output_closed() {
    #[cfg(unix)]
    {
        use tokio::io::Interest;
        use tokio::io::unix::AsyncFd;

        // SAFETY: standard output stays open, and is never replaced, for the life of the process.
        let output = unsafe { AsyncFd::register_with_interest(std::io::stdout(), Interest::WRITABLE) }.ok();
        while let Some(output) = &output
            && let Ok(mut event) = output.writable().await
        {
            if event.ready().is_write_closed() {
                return;
            }
            event.clear_ready();
        }
    }
    std::future::pending().await
}
