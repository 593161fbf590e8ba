//! TagQueue, UntagQueue and ListQueueTags.

use ackq_core::limits::{TAG_KEY_CHARS_MAX, TAG_VALUE_CHARS_MAX, TAGS_MAX};
use ackq_core::{QueueName, Settings};
use serde::Deserialize;

use super::call::Call;
use super::fault::{Fault, Result};
use crate::input::{Few, Pair, QueueOnly};
use crate::reply::{Names, Reply};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request {
    queue_url: Option<String>,
    #[serde(default)]
    tags: Few<Pair<String>>,
    #[serde(default)]
    tag_keys: Few<String>,
}

pub async fn tag_queue(call: &Call<'_>) -> Result<()> {
    let request: Request = call.input.read()?;
    let target = call.target(request.queue_url.as_deref()).await?;
    let tags = request.tags.all("Tags")?;
    if tags.is_empty() {
        return Err(Fault::missing("Tags"));
    }
    target.update(|settings| merge(&tags, &target.queue.name, settings)).await.map(drop)
}

pub async fn untag_queue(call: &Call<'_>) -> Result<()> {
    let request: Request = call.input.read()?;
    let target = call.target(request.queue_url.as_deref()).await?;
    let keys = request.tag_keys.all("TagKeys")?;
    if keys.is_empty() {
        return Err(Fault::missing("TagKeys"));
    }
    let remove = |settings: &mut Settings| {
        settings.tags.retain(|key, _| !keys.contains(key));
        Ok(())
    };
    target.update(remove).await.map(drop)
}

pub async fn list_queue_tags(call: &Call<'_>, reply: &mut Reply) -> Result<()> {
    let target = call.target(call.input.read::<QueueOnly>()?.queue_url.as_deref()).await?;
    let tags = &target.queue.settings.tags;
    reply.map(Names("Tags", "Tag"), "Key", tags, |reply, name, value| reply.text(name, value));
    Ok(())
}

pub fn merge(tags: &[Pair<String>], queue: &QueueName, settings: &mut Settings) -> Result<()> {
    for Pair(key, value) in tags {
        check_tag(key, value)?;
        settings.tags.insert(key.clone(), value.clone());
    }
    if settings.tags.len() > TAGS_MAX {
        return Err(Fault::invalid(format!("Too many tags added for queue {queue}.")));
    }
    Ok(())
}

pub fn check_tag(key: &str, value: &str) -> Result<()> {
    let is_allowed =
        |letter: char| letter.is_alphanumeric() || letter.is_whitespace() || "_.:/=+-@".contains(letter);
    let complaint = if !(1..=TAG_KEY_CHARS_MAX).contains(&key.chars().count()) {
        "Tag keys must be between 1 and 128 characters in length."
    } else if value.chars().count() > TAG_VALUE_CHARS_MAX {
        "Tag values must be between 0 and 256 characters in length."
    } else if !key.chars().chain(value.chars()).all(is_allowed) {
        "Tags may only contain unicode letters, digits, whitespace, or one of these symbols: _ . : / = + - @"
    } else if key.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("aws:")) {
        "Tag keys starting with 'aws:' are reserved for internal use."
    } else {
        return Ok(());
    };
    Err(Fault::invalid(complaint))
}
