//! Changes to queues as wholes, to subscriptions, and to metadata documents.

use std::sync::Arc;

use ackq_core::*;
use uuid::Uuid;

use super::change::Change;
use crate::catalog::Catalog;
use crate::node::Node;

impl Node {
    fn new_queue(
        &self,
        project: &ProjectName,
        name: &QueueName,
        kind: QueueType,
        settings: Settings,
    ) -> Queue {
        let id = QueueId::from_bits(Uuid::new_v4().as_u64_pair().1);
        Queue::new(id, project.clone(), name.clone(), kind, settings, self.now())
    }

    pub async fn create(
        &self,
        project: &ProjectName,
        name: &QueueName,
        kind: QueueType,
        settings: Settings,
    ) -> Result<Created> {
        settings.check(name, kind)?;
        let existing = |catalog: &Catalog| {
            catalog.named(project, name.as_str()).map(|queue| Created { queue: queue.clone(), is_new: false })
        };
        if let Some(existing) = self.look(|catalog| Ok(existing(catalog))).await? {
            return Ok(existing);
        }
        self.change(|catalog, change| {
            if let Some(existing) = existing(catalog) {
                return Ok(existing);
            }
            catalog.check_project(project)?;
            catalog.limits(project).check(Limit::Queues, catalog.usage(project).queues, 1)?;
            self.check_memory(catalog, project)?;
            let queue =
                self.new_queue(project, name, QueueType::for_new_queue(name, Some(kind))?, settings.clone());
            catalog.check_destinations(&queue, &Settings::default())?;
            Ok(Created { queue: change.define(queue), is_new: true })
        })
        .await
    }

    pub async fn update(&self, seen: &Queue, settings: Settings) -> Result<Arc<Queue>> {
        // What the old retention has run out on stays gone under a new one.
        if seen.settings.retention_seconds.is_some() {
            self.stats(seen.id).await?;
        }
        self.change(|catalog, change| {
            let current = catalog.queue(seen.id)?;
            if settings.text_bytes() > current.settings.text_bytes() {
                self.check_memory(catalog, &current.project)?;
            }
            let changed = change.define(current.updated(seen, settings.clone(), self.now())?);
            catalog.check_destinations(&changed, &current.settings)?;
            for backlog in catalog.backlogs_following(current, &changed) {
                change.define(backlog);
            }
            Ok(changed)
        })
        .await
    }

    pub async fn delete(&self, queue: QueueId, expected: Expected) -> Result<()> {
        self.change(|catalog, change| {
            let queue = catalog.queue(queue)?;
            catalog.check_deletable(queue)?;
            expected.check_revision(queue)?;
            change.expected = expected;
            change.delete(queue);
            queue.links.iter().for_each(|link| drop_belongings(catalog, change, queue, link));
            Ok(())
        })
        .await
    }

    pub async fn subscribe(
        &self,
        queue: QueueId,
        link: Link,
        document: String,
        expected: Option<&str>,
    ) -> Result<()> {
        self.change(|catalog, change| {
            let queue = catalog.queue(queue)?;
            queue.check_unowned("subscribed to")?;
            let (project, before) = (&queue.project, queue.link(link.name.as_str()));
            let document = queue.subscription_document(&link.name, Some(document.clone()));
            catalog.check_document(&document, expected)?;
            change.put(document);
            let used = catalog.usage(project).subscriptions;
            catalog.limits(project).check(Limit::Subscriptions, used, before.is_none().into())?;
            if before.is_none() {
                self.check_memory(catalog, project)?;
            }
            let owned = catalog.admit_link(queue, &link)?;
            let changed = change.define(queue.relinked(&link.name, Some(link.clone())));
            check_links(catalog.queues_of(project).chain([&changed]).map(|queue| &**queue))?;
            for (name, kind, settings) in owned {
                let owner = Some(Owner { queue: queue.name.clone(), subscription: link.name.clone() });
                change.define(Queue { owner, ..self.new_queue(project, &name, kind, settings) });
            }
            Ok(())
        })
        .await
    }

    pub async fn unsubscribe(
        &self,
        queue: QueueId,
        name: &SubscriptionName,
        expected: Expected,
    ) -> Result<()> {
        self.change(|catalog, change| {
            let queue = catalog.queue(queue)?;
            let link = queue
                .link(name.as_str())
                .ok_or_else(|| Error::subscription_not_found(queue, name.as_str()))?;
            expected.check_revision(queue)?;
            change.expected = expected;
            change.define(queue.relinked(name, None));
            drop_belongings(catalog, change, queue, link);
            Ok(())
        })
        .await
    }

    pub async fn put_document(&self, document: Document, expected: Option<&str>) -> Result<()> {
        self.change(|catalog, change| {
            catalog.check_document(&document, expected)?;
            if document.kind == PROJECT_KIND {
                check_documents(catalog.documents(PROJECT_KIND).chain([&document]))?;
            } else {
                catalog.check_project(&document.project)?;
            }
            change.put(document.clone());
            Ok(())
        })
        .await
    }

    pub async fn empty_project(&self, project: &ProjectName, expected: Expected) -> Result<()> {
        self.change(|catalog, change| {
            catalog.check_project(project)?;
            change.expected = expected;
            catalog.queues_of(project).for_each(|queue| change.delete(queue));
            for document in
                catalog.documents(SUBSCRIPTION_KIND).filter(|document| document.project == *project)
            {
                change.put(Document { value: None, ..document.clone() });
            }
            Ok(())
        })
        .await
    }

    pub async fn delete_project(&self, project: &ProjectName, expected: Expected) -> Result<()> {
        self.change(|catalog, change| {
            if !catalog.has_project_document(project) {
                return Err(Error::project_not_found(project));
            }
            change.expected = expected;
            catalog.queues_of(project).for_each(|queue| change.delete(queue));
            for document in catalog.all_documents().filter(|document| document.project == *project) {
                change.put(Document { value: None, ..document.clone() });
            }
            Ok(())
        })
        .await
    }
}

/// Removes a subscription's document and queues.
fn drop_belongings(catalog: &Catalog, change: &mut Change, queue: &Queue, link: &Link) {
    catalog.owned_by(queue, link).iter().for_each(|owned| change.delete(owned));
    change.put(queue.subscription_document(&link.name, None));
}
