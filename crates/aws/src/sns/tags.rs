//! TagResource, UntagResource and ListTagsForResource.

use std::collections::BTreeMap;

use ackq_core::Settings;
use ackq_core::limits::TAGS_MAX;

use super::call::Call;
use super::fault::{Result, TOO_MANY_TAGS, bad};
use crate::form::Fields;
use crate::reply::Reply;
use crate::sqs::check_tag;

const PARAMETER: &str = "ResourceArn";

pub async fn tag(call: &Call<'_>, fields: &Fields<'_>) -> Result<()> {
    let tags = given(fields)?;
    call.topic(fields, PARAMETER).await?.update(|settings| merge(&tags, settings)).await.map(drop)
}

pub async fn untag(call: &Call<'_>, fields: &Fields<'_>) -> Result<()> {
    let keys = fields.texts("TagKeys")?;
    let remove = |settings: &mut Settings| {
        settings.tags.retain(|key, _| !keys.contains(&key.as_str()));
        Ok(())
    };
    call.topic(fields, PARAMETER).await?.update(remove).await.map(drop)
}

pub async fn list(call: &Call<'_>, fields: &Fields<'_>, reply: &mut Reply) -> Result<()> {
    let topic = call.topic(fields, PARAMETER).await?;
    reply.members("Tags", &topic.queue.settings.tags, |reply, (key, value)| {
        reply.text("Key", key);
        reply.text("Value", value);
    });
    Ok(())
}

pub fn given<'a>(fields: &'a Fields<'_>) -> Result<BTreeMap<&'a str, &'a str>> {
    let mut tags = BTreeMap::new();
    for tag in fields.items("Tags", "member")? {
        let [key, value] = ["Key", "Value"].map(|part| tag.text(part).unwrap_or_default());
        check_tag(key, value)?;
        if tags.insert(key, value).is_some() {
            return Err(bad("Duplicated keys are not allowed."));
        }
    }
    Ok(tags)
}

pub fn merge(tags: &BTreeMap<&str, &str>, settings: &mut Settings) -> Result<()> {
    settings.tags.extend(tags.iter().map(|(&key, &value)| (key.into(), value.into())));
    if settings.tags.len() > TAGS_MAX {
        return Err(TOO_MANY_TAGS.with("Could not complete request: tag quota of per resource exceeded"));
    }
    Ok(())
}
