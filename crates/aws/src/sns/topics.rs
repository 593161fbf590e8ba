//! Makes, describes, changes and deletes topics.

use ackq_core::arn::REGION_DEFAULT;
use ackq_core::{ErrorCode, QueueName, QueueType, SNS_REGION, Settings};
use ackq_service::topics::{DELIVERY_POLICY, Standing};

use super::call::{Call, topic_arn};
use super::fault::{Result, absent, among_attributes, bad};
use super::topic_attributes::{self as attributes, DATA_PROTECTION_POLICY, FIFO_TOPIC, Setter};
use super::{given_attributes, is_same_value, tags, write_attributes};
use crate::form::Fields;
use crate::reply::Reply;

pub async fn create(call: &Call<'_>, fields: &Fields<'_>, reply: &mut Reply) -> Result<()> {
    let name = QueueName::of_topic(fields.text("Name").unwrap_or_default()).map_err(|_| bad("Topic Name"))?;
    let (mut given, tags) = (given_attributes(fields)?, tags::given(fields)?);
    let asks_fifo = given.extract_if(.., |(name, _)| *name == FIFO_TOPIC).last();
    let asks_fifo = asks_fifo
        .map(|(name, value)| attributes::boolean(name, value))
        .transpose()
        .map_err(among_attributes)?;
    let project = call.own_project().await?;
    let existing = project.topic(name.topic()).await?;
    if asks_fifo.unwrap_or(existing.is_some() && name.is_fifo_topic()) != name.is_fifo_topic() {
        return Err(bad("Topic Name"));
    }
    let setter = Setter { call, project: &project, name: &name };
    let with_given = |mut settings: Settings| {
        for (name, value) in &given {
            setter.set(&mut settings, name, value).map_err(among_attributes)?;
        }
        if let Some(text) = fields.text(DATA_PROTECTION_POLICY) {
            setter.set_data_protection_policy(&mut settings, text)?;
        }
        tags::merge(&tags, &mut settings).map(|()| settings)
    };
    let arn = call.arn(&project, &name);
    let topic = match existing {
        Some(topic) => topic,
        None => {
            let mut settings = with_given(Settings::for_new(&name))?;
            settings
                .sqs
                .extend((arn.region != REGION_DEFAULT).then(|| (SNS_REGION.into(), arn.region.into())));
            project.create_queue(&name, QueueType::Broadcast, settings).await?.queue
        }
    };
    // Even a topic that was not there a moment ago may be someone else's.
    let asked = with_given(topic.settings.clone())?;
    let [actual_values, asked_values] =
        [&topic.settings, &asked].map(|settings| attributes::in_effect(settings, &name, arn));
    let is_kept = |(name, value): (&&str, &String)| {
        actual_values.get(name).is_some_and(|kept| is_same_value(kept, value))
    };
    if actual_values.len() != asked_values.len() || !asked_values.iter().all(is_kept) {
        return Err(bad("Attributes Reason: Topic already exists with different attributes"));
    }
    if asked.tags != topic.settings.tags {
        return Err(bad("Tags Reason: Topic already exists with different tags"));
    }
    reply.text("TopicArn", &arn.to_string());
    Ok(())
}

pub async fn delete(call: &Call<'_>, fields: &Fields<'_>) -> Result<()> {
    let Some(topic) = call.find(topic_arn("TopicArn", fields.text("TopicArn"))?, "TopicArn").await? else {
        return Ok(());
    };
    match topic.project.delete_queue(&topic.queue).await {
        Err(error) if error.code != ErrorCode::QueueNotFound => Err(error.into()),
        _ => Ok(()),
    }
}

pub async fn get_attributes(call: &Call<'_>, fields: &Fields<'_>, reply: &mut Reply) -> Result<()> {
    let topic = call.topic(fields, "TopicArn").await?;
    let subscriptions = topic.project.topic_subscriptions(&topic.queue).await?;
    let count =
        |has: fn(Standing) -> bool| subscriptions.iter().filter(|one| has(one.standing)).count().to_string();
    let mut values = attributes::read(&topic.queue.settings, &topic.queue.name, topic.own_arn());
    values.extend([
        ("SubscriptionsConfirmed", count(Standing::is_confirmed)),
        ("SubscriptionsPending", count(|standing| standing == Standing::Pending)),
        ("SubscriptionsDeleted", count(|standing| standing == Standing::Unsubscribed)),
    ]);
    write_attributes(reply, values);
    Ok(())
}

pub async fn set_attribute(call: &Call<'_>, fields: &Fields<'_>) -> Result<()> {
    let topic = call.topic(fields, "TopicArn").await?;
    let name = fields.text("AttributeName").ok_or_else(|| absent("AttributeName"))?;
    let setter = Setter { call, project: &topic.project, name: &topic.queue.name };
    let changed = topic
        .update(|settings| setter.set(settings, name, fields.text("AttributeValue").unwrap_or_default()))
        .await?;
    if name == DELIVERY_POLICY {
        topic.project.hand_down_delivery_policy(&changed).await?;
    }
    Ok(())
}

pub async fn get_data_protection_policy(
    call: &Call<'_>,
    fields: &Fields<'_>,
    reply: &mut Reply,
) -> Result<()> {
    if let Some(text) =
        call.topic(fields, "ResourceArn").await?.queue.settings.sqs.get(DATA_PROTECTION_POLICY)
    {
        reply.text(DATA_PROTECTION_POLICY, text);
    }
    Ok(())
}

pub async fn put_data_protection_policy(call: &Call<'_>, fields: &Fields<'_>) -> Result<()> {
    let topic = call.topic(fields, "ResourceArn").await?;
    let text = fields.text(DATA_PROTECTION_POLICY).ok_or_else(|| absent(DATA_PROTECTION_POLICY))?;
    let setter = Setter { call, project: &topic.project, name: &topic.queue.name };
    topic.update(|settings| setter.set_data_protection_policy(settings, text)).await.map(drop)
}
