//! Serves one connection from its first request to its end.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Lasting;
use super::socket::{Activity, Socket};
use crate::gateway::Gateway;

/// The most that is read at once, and so the limit on a request's line and headers.
const READ_BYTES_MAX: usize = 64 << 10;

/// When the client goes away, its request's future is dropped.
pub(super) async fn serve(stream: TcpStream, gateway: Arc<Gateway>) {
    let _ = stream.set_nodelay(true);
    let activity = Arc::new(Activity::default());
    let socket = Socket::new(stream, gateway.bounds, gateway.replies.clone(), activity.clone());
    let handler = service_fn(|request| {
        activity.is_handling.store(true, Ordering::Relaxed);
        gateway.handle(request).map(|response| {
            match response.extensions().get::<Lasting>() {
                Some(lasting) => _ = activity.lasting.set(lasting.clone()),
                None => activity.is_handling.store(false, Ordering::Relaxed),
            }
            Ok::<_, Infallible>(response)
        })
    });
    let mut connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_buf_size(READ_BYTES_MAX)
        .serve_connection(TokioIo::new(socket), handler);

    // Polled once, this wakes the task at a stop. Polling it at every turn would take a lock that all share.
    let mut stopping = pin!(gateway.service.stopping());
    let _ = poll_fn(|context| Poll::Ready(stopping.as_mut().poll(context))).await;
    let ended = poll_fn(|context| match Pin::new(&mut connection).poll(context) {
        Poll::Pending if gateway.service.is_stopping() => Poll::Ready(None),
        progress => progress.map(Some),
    });
    let Some(outcome) = ended.await else {
        Pin::new(&mut connection).graceful_shutdown();
        let _ = connection.await;
        return;
    };
    if outcome.err().is_none_or(|error| error.is_parse()) {
        let parts = connection.into_parts();
        let stream = parts.io.into_inner().stream;
        if let Some(successor) = activity.lasting.get().and_then(Lasting::take_successor) {
            return successor(stream, parts.read_buf).await;
        }
        tokio::select! {
            () = close_gently(stream, gateway.bounds.head) => {}
            () = gateway.service.stopping() => {}
        }
    }
}

/// Closing on unread bytes resets a connection, and a client that is still sending would miss its refusal.
pub(super) async fn close_gently(mut stream: TcpStream, patience: Duration) {
    let _ = stream.shutdown().await;
    let _ = timeout(patience, copy(&mut stream, &mut sink())).await;
}
