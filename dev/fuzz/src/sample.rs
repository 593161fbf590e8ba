//! Fills a store with one of everything, and puts a store to every use.

use std::time::Duration;

use ackq_core::*;

use crate::Process;

/// Makes a standard or a FIFO queue, and its dead-letter queue.
pub fn fill(process: &Process, kind: QueueType) {
    process.finish(fill_store(&*process.store, kind)).unwrap();
    process.settle();
}

async fn fill_store(store: &dyn Store, kind: QueueType) -> Result<()> {
    let (project, is_fifo) = (ProjectName::default(), kind == QueueType::Fifo);
    let name: QueueName = if is_fifo { "q.fifo" } else { "q" }.parse()?;
    let dead_name = name.dead_letter_name(is_fifo)?;
    let dead = store.create_queue(&project, &dead_name, kind, Settings::default()).await?.queue;
    let settings = Settings {
        dead_letter_queue: Some(dead_name),
        max_receives: Some(1),
        retention_seconds: Some(600),
        content_dedup: is_fifo,
        ..Settings::default()
    };
    let queue = store.create_queue(&project, &name, kind, settings).await?.queue;
    let message = |index: u32| NewMessage {
        group_id: Some(format!("g{}", index % 4).into()),
        delay_seconds: (index == 7 && !is_fifo).then_some(60),
        ..NewMessage::new(format!("m{index}"))
    };
    store
        .send(Batch::new(&queue, (0..10).map(message).collect(), Some(Repeat::IdempotencyKey("k".into())))?)
        .await?;
    let receive = Receive { attempt_id: is_fifo.then(|| "a".into()), ..Receive::up_to(5) };
    let handles = handles(store.receive(&queue, &receive).await?);
    store.settle(&project, &handles[..1], &Settlement::Acknowledge).await?;
    store.settle(&project, &handles[1..3], &release()).await?;
    store
        .settle(
            &project,
            &handles[3..4],
            &Settlement::Hide { seconds: 90, reason: Some("slow".into()), any_handle: false },
        )
        .await?;
    store.start_redrive(&dead, RedrivePlan { rate_per_second: Some(1), ..RedrivePlan::default() }).await?;
    store
        .put_document(
            Document { kind: "k".into(), project, key: name.to_string(), value: Some("v".into()) },
            None,
        )
        .await
}

/// Any call may be refused. None may panic or go unanswered.
pub fn exercise(process: &Process) {
    let (store, everything) = (&*process.store, Listing { limit: 10, ..Listing::default() });
    _ = process.export();
    let queues = process.finish(store.list_queues(&ProjectName::default(), &everything)).unwrap_or_default();
    for (how, seconds) in [(release(), 100), (Settlement::Acknowledge, 1000)] {
        for (queue, _) in &queues {
            _ = process.finish(use_queue(store, queue, &how));
        }
        process.clock.advance(Duration::from_secs(seconds));
        process.settle();
    }
    for (queue, _) in &queues {
        _ = process.finish(store.purge(queue, &Filter { contains: Some("m".into()), ..Filter::default() }));
        _ = process.finish(store.delete_queue(queue));
    }
    process.settle();
}

async fn use_queue(store: &dyn Store, queue: &Queue, how: &Settlement) -> Result<()> {
    store.peek(queue, &Filter::default(), None).await?;
    store.summarize(queue, &Filter::default()).await?;
    let repeat = Some(Repeat::IdempotencyKey("k".into()));
    _ = store.send(Batch::new(queue, vec![NewMessage::new("again")], repeat)?).await;
    store.send(Batch::new(queue, vec![NewMessage::new("m0")], None)?).await?;
    let attempt_id = queue.is_fifo().then(|| "a".into());
    let receive = Receive { wait: Some(Duration::ZERO), attempt_id, ..Receive::up_to(6) };
    store.settle(&queue.project, &handles(store.receive(queue, &receive).await?), how).await?;
    store.start_redrive(queue, RedrivePlan::default()).await.map(drop)
}

fn release() -> Settlement {
    Settlement::Release { reason: Some("failed".into()), delay_seconds: None, counted: true }
}

fn handles(messages: Vec<Message>) -> Vec<Handle> {
    messages.iter().filter_map(|message| message.receipt_handle).collect()
}
