//! Broadcast queues and their live readers.

use futures_util::{FutureExt, StreamExt};

use super::copies::{copy, forward};
use super::prelude::*;

/// Exactly so many messages.
pub(super) async fn hear(reader: &mut LivePages, count: usize) -> Vec<Message> {
    let mut heard = Vec::new();
    while heard.len() < count {
        heard.extend(reader.next().await.unwrap().unwrap().messages.iter().cloned());
    }
    assert_eq!(heard.len(), count);
    heard
}

pub async fn each_reader_gets_what_is_sent_while_it_listens(t: &mut Fixture) {
    let topic = t.queue(Broadcast).await;
    assert_eq!(t.send(&topic, "unheard").await[0].copies, Some(0));
    let mut first = t.store.listen(&topic).await.unwrap();
    let sent = t.send_one(&topic, elaborate()).await;
    let mut second = t.store.listen(&topic).await.unwrap();
    assert_eq!((sent.copies, t.send(&topic, "a b").await[1].copies), (Some(1), Some(2)));
    assert_eq!(t.stats(&topic).await, QueueStats { readers: Some(2), ..QueueStats::default() });

    assert_eq!(bodies(&hear(&mut second, 2).await), "a b");
    let heard = hear(&mut first, 3).await;
    assert_content(&heard[0], &elaborate());
    assert_eq!((heard[0].message_id, heard[0].receipt_handle), (sent.message_id, None));
    assert_eq!(bodies(&heard[1..]), "a b");
    drop((first, second));
    eventually(Some(0), async || t.send(&topic, "late").await[0].copies).await;
    t.reopen().await;
    assert_eq!(t.held(&topic).await, "");
}

pub async fn it_cannot_be_received_from_delayed_or_given_dead_letters(t: &mut Fixture) {
    let (topic, plain) = (t.queue(Broadcast).await, t.queue(Standard).await);
    assert_eq!(code(t.store.receive(&topic, &waiting(1)).await), InvalidRequest);
    assert_eq!(code(t.store.listen(&plain).await), InvalidRequest);
    assert_eq!(code(Batch::new(&topic, vec![delayed("a", 1)], None)), InvalidRequest);
    for (from, to) in [(&topic, &plain), (&plain, &topic)] {
        let mut settings = Settings::default();
        dead_letters_to(&to.name, 1)(&mut settings);
        assert_eq!(code(t.store.update_queue(from, settings).await), InvalidRequest);
    }
}

pub async fn a_reader_is_cut_only_past_the_limit_and_holds_up_nobody(t: &mut Fixture) {
    let topic = t.queue(Broadcast).await;
    let mut cut = t.store.listen(&topic).await.unwrap();
    t.send(&topic, "first").await;
    let mut slow = t.store.listen(&topic).await.unwrap();
    let count = READER_BACKLOG_MAX as usize;
    t.send_many(&topic, count).await;
    assert_eq!(code(cut.next().await.unwrap()), ReaderTooSlow);
    assert!(cut.next().await.is_none());
    let heard = hear(&mut slow, count).await;
    assert!(heard.iter().enumerate().all(|(number, message)| message.body == format!("m{number}")));
    assert_eq!(t.send(&topic, "last").await[0].copies, Some(1));
}

pub async fn a_pause_holds_messages_and_a_deletion_ends_the_stream_after_them(t: &mut Fixture) {
    let topic = t.queue_with(Broadcast, |settings| settings.paused = true).await;
    let mut reader = t.store.listen(&topic).await.unwrap();
    t.send(&topic, "held").await;
    assert!(reader.next().now_or_never().is_none());
    t.update(&topic, |settings| settings.paused = false).await;
    t.send(&topic, "last").await;
    t.store.delete_queue(&topic).await.unwrap();
    assert_eq!(bodies(&hear(&mut reader, 2).await), "held last");
    assert_eq!(code(reader.next().await.unwrap()), QueueNotFound);
}

pub async fn readers_get_copies_and_forwarded_messages_too(t: &mut Fixture) {
    let (queue, topic) = (t.queue(Fifo).await, t.queue(Broadcast).await);
    copy(t, &queue, "live", Some(&topic)).await;
    let mut reader = t.store.listen(&topic).await.unwrap();
    assert_eq!(t.send(&queue, "a").await[0].copies, Some(1));
    let [message] = t.claim(&queue).await;
    t.settle(&message, forward(&message, &topic)).await.unwrap();
    assert_eq!((&*bodies(&hear(&mut reader, 2).await), t.counts(&queue).await), ("a a", [0; 3]));
}
