//! What the pages need of queues beyond the HTTP API: search, order, totals and history.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use ackq_core::api::QueueReply;
use ackq_core::{Counts, Error, ErrorCode, Queue, QueueName, QueueStats, Result};
use ackq_service::{Access, Action, Caller, Project, Survey};
use ackq_web::reply::{self, Reply};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::history::Point;
use super::{Ui, archives};

const ROWS_MAX: usize = 200;
/// A topic may have thousands, which its own page shows.
const SUBSCRIPTIONS_A_QUEUE_MAX: usize = 50;
const TREND_POINTS_MAX: usize = 40;

#[derive(Default, Deserialize)]
#[serde(default)]
struct View {
    project: String,
    /// Of the one queue that is asked for.
    name: String,
    search: String,
    only: Option<Subset>,
    sort: Order,
    offset: String,
    limit: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Subset {
    DeadLetters,
    Subscribed,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Order {
    #[default]
    Name,
    Total,
    Ready,
    InFlight,
    Delayed,
    Oldest,
    OldestReady,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Described<'a, More> {
    #[serde(flatten)]
    queue: QueueReply,
    /// How many queues send their dead letters to it.
    sources: usize,
    /// Its dead-letter queue was deleted, or made anew with another type.
    lacks_dead_letter_queue: bool,
    /// The queues in the caller's reach whose archive it is.
    archive_of: Vec<&'a QueueName>,
    lacks_archive: bool,
    subscriptions: usize,
    #[serde(flatten)]
    more: More,
}

/// One page of the queues that the caller may see, and their totals. A page of subscribed queues comes with their
/// subscriptions, so that it takes one call.
pub(super) async fn list(ui: &Ui<'_>, caller: &Caller, query: &str) -> Result<Reply> {
    let view = View::parse(query)?;
    let project = ui.service.project(caller, &view.project).await?;
    let lists_subscriptions = matches!(view.only, Some(Subset::Subscribed));
    project.admit(if lists_subscriptions { Access::Read } else { Access::LookUp })?;
    let Survey { queues: all, sources, stranded } = project.survey().await?;
    let archive_sources = archives::sources(all.iter().map(|(queue, _)| &**queue));
    let is_archive =
        |queue: &Queue| archive_sources.contains_key(&queue.name) && !sources.contains_key(&queue.name);
    let (mut counts, mut dead_letters, mut archived) = (Counts::default(), 0, 0);
    for (queue, stats) in &all {
        if sources.contains_key(&queue.name) {
            dead_letters += stats.counts.total();
        } else if is_archive(queue) {
            archived += stats.counts.total();
        } else {
            counts.ready += stats.counts.ready;
            counts.in_flight += stats.counts.in_flight;
            counts.delayed += stats.counts.delayed;
        }
    }

    let reached: HashMap<_, _> = all.iter().map(|(queue, _)| (&queue.name, queue.kind)).collect();
    let are_some_hidden = all.iter().any(|(queue, _)| {
        let is_hidden = |name| !reached.contains_key(name) && !stranded.contains(&queue.id);
        queue.settings.dead_letter_queue.as_ref().is_some_and(is_hidden)
    });
    // A zero would tell a narrowed token that all is well.
    let dead_letters = (dead_letters > 0 || !are_some_hidden).then_some(dead_letters);

    let search = view.search.to_lowercase();
    let is_wanted = |queue: &Queue| match view.only {
        None => queue.owner.is_none(),
        Some(Subset::DeadLetters) => sources.contains_key(&queue.name),
        Some(Subset::Subscribed) => !queue.links.is_empty(),
    };
    let mut rows: Vec<_> =
        all.iter().filter(|(queue, _)| is_wanted(queue) && holds(queue, &search)).collect();
    // The sort is stable, so equals stay in name order. An archive is no backlog, however deep or old it is.
    rows.sort_by_key(|(queue, stats)| Reverse(view.sort.weigh(stats).filter(|_| !is_archive(queue))));
    let limit = view.limit.parse().unwrap_or(ROWS_MAX).clamp(1, ROWS_MAX);
    // A page that deletions have emptied gives way to the last one.
    let offset = view.offset.parse().unwrap_or(0).min(rows.len().saturating_sub(1) / limit * limit);
    let mut subscriptions = Vec::new();
    for (queue, _) in rows.iter().skip(offset).take(limit).filter(|_| lists_subscriptions) {
        match project.subscriptions(queue).await {
            // It is just being deleted.
            Err(Error { code: ErrorCode::QueueNotFound, .. }) => {}
            its_own => subscriptions.extend(its_own?.into_iter().take(SUBSCRIPTIONS_A_QUEUE_MAX)),
        }
    }
    let mut page = Vec::new();
    for (queue, stats) in rows.iter().skip(offset).take(limit) {
        let archive_kind = queue.settings.archive_queue.as_ref().and_then(|name| reached.get(name));
        page.push(Described {
            queue: QueueReply::new(queue, *stats),
            sources: sources.get(&queue.name).copied().unwrap_or(0),
            lacks_dead_letter_queue: stranded.contains(&queue.id),
            archive_of: archive_sources.get(&queue.name).cloned().unwrap_or_default(),
            lacks_archive: archive_kind != Some(&queue.kind) && archives::is_lacking(&project, queue).await?,
            subscriptions: queue.links.len(),
            more: json!({ "trend": trend(&ui.sampler.points(queue.id, stats)) }),
        });
    }
    Ok(reply::json(&json!({
        "queues": page,
        "subscriptions": subscriptions,
        "offset": offset,
        "matching": rows.len(),
        "total": all.iter().filter(|(queue, _)| queue.owner.is_none()).count(),
        "counts": counts,
        "deadLetters": dead_letters,
        "archived": archived,
        "isEncrypted": ui.service.is_store_encrypted(),
    })))
}

/// One queue with its last hour.
pub(super) async fn detail(ui: &Ui<'_>, caller: &Caller, query: &str) -> Result<Reply> {
    let view = View::parse(query)?;
    let project = ui.service.project(caller, &view.project).await?;
    project.admit(Access::LookUp)?;
    let queue = project.queue_or_hint(&view.name).await?;
    let stats = project.stats(&queue).await?;
    let sources = project.dead_letter_sources(Some(&queue.name)).await?.into_values().sum();
    let is_stranded = project.lacks_dead_letter_queue(&queue).await?;
    let dead_letters = visible(&project, queue.settings.dead_letter_queue.as_ref()).await?;
    let dead_letters = dead_letters.map(|(_, stats)| stats.counts.total());
    let archive = archives::of(&project, &queue).await?;
    let archive_of = archives::sources_of(&project, &queue).await?;
    let mut history = ui.sampler.points(queue.id, &stats);
    let mut redrive = None;
    // Rates are metrics, which not every role may read.
    if caller.permit(Access::Read).is_err() {
        history.iter_mut().for_each(|point| point.rates = None);
    } else if project.check_policy(Action::ListMessageMoveTasks, &queue).is_ok() {
        redrive = project.redrives(&queue).await?.into_iter().next();
    }
    Ok(reply::json(&Described {
        queue: QueueReply::new(&queue, stats),
        sources,
        lacks_dead_letter_queue: is_stranded,
        archive_of: archive_of.iter().collect(),
        lacks_archive: archive.is_none() && archives::is_lacking(&project, &queue).await?,
        subscriptions: queue.links.len(),
        more: json!({ "history": history, "deadLetters": dead_letters, "archive": archive, "redrive": redrive }),
    }))
}

impl View {
    fn parse(query: &str) -> Result<Self> {
        let pairs = form_urlencoded::parse(query.as_bytes()).into_owned();
        let fields: Map<_, _> = pairs.map(|(name, value)| (name, Value::String(value))).collect();
        Self::deserialize(fields).map_err(|error| Error::invalid(ackq_core::clipped(&error.to_string())))
    }
}

impl Order {
    fn weigh(&self, stats: &QueueStats) -> Option<u64> {
        match self {
            Self::Name => None,
            Self::Total => Some(stats.counts.total()),
            Self::Ready => Some(stats.counts.ready),
            Self::InFlight => Some(stats.counts.in_flight),
            Self::Delayed => Some(stats.counts.delayed),
            Self::Oldest => stats.oldest_age_seconds,
            Self::OldestReady => stats.oldest_ready_age_seconds,
        }
    }
}

/// None if the queue was deleted, or is beyond a narrowed token.
pub(super) async fn visible(
    project: &Project<'_>,
    name: Option<&QueueName>,
) -> Result<Option<(Arc<Queue>, QueueStats)>> {
    let Some(name) = name else { return Ok(None) };
    let found = async {
        let queue = project.queue(name.as_str()).await?;
        project.stats(&queue).await.map(|stats| (queue, stats))
    };
    match found.await {
        Err(Error { code: ErrorCode::QueueNotFound | ErrorCode::Forbidden, .. }) => Ok(None),
        found => found.map(Some),
    }
}

/// `search` is in lower case.
fn holds(queue: &Queue, search: &str) -> bool {
    let tags = queue.settings.tags.iter().map(|(key, value)| format!("{key}={value}").to_lowercase());
    search.is_empty()
        || std::iter::once(queue.name.as_str().to_lowercase()).chain(tags).any(|text| text.contains(search))
}

/// The greatest depth of each stretch, so that thinning hides no peak. The last is the present's.
fn trend(points: &[Point]) -> Vec<u64> {
    let Some((now, past)) = points.split_last() else { return Vec::new() };
    let stretches = past.chunks(past.len().div_ceil(TREND_POINTS_MAX).max(1));
    stretches.filter_map(|stretch| stretch.iter().map(Point::depth).max()).chain([now.depth()]).collect()
}
