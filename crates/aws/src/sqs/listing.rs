//! ListQueues and ListDeadLetterSourceQueues.

use ackq_core::{Listing, QueueName};
use ackq_service::Project;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;

use super::call::Call;
use super::fault::{Fault, Result, within};
use crate::reply::{Names, Reply};

const RESULTS_MAX: u32 = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request {
    queue_url: Option<String>,
    queue_name_prefix: Option<String>,
    max_results: Option<i64>,
    next_token: Option<String>,
}

pub async fn list_queues(call: &Call<'_>, reply: &mut Reply) -> Result<()> {
    let mut request: Request = call.input.read()?;
    let prefix = request.queue_name_prefix.take().unwrap_or_default();
    let listing =
        Listing { prefix, only: Some(|queue| !queue.name.has_topic_suffix()), ..Listing::default() };
    request
        .page(call, &call.own_project().await?, listing)
        .await?
        .write(reply, Names("QueueUrls", "QueueUrl"));
    Ok(())
}

pub async fn list_dead_letter_source_queues(call: &Call<'_>, reply: &mut Reply) -> Result<()> {
    let request: Request = call.input.read()?;
    let target = call.target(request.queue_url.as_deref()).await?;
    let listing =
        Listing { dead_letter_queue: Some(target.queue.name.clone()), backlogs: true, ..Listing::default() };
    let page = request.page(call, &target.project, listing).await?;
    let names = Names("queueUrls", "QueueUrl");
    if page.urls.is_empty() {
        reply.empty_list(names);
    }
    page.write(reply, names);
    Ok(())
}

struct Page {
    urls: Vec<String>,
    next_token: Option<String>,
}

impl Request {
    async fn page(&self, call: &Call<'_>, project: &Project<'_>, listing: Listing) -> Result<Page> {
        let reason = "MaxResults must be an integer between 1 and 1000.";
        let asked = within("MaxResults", self.max_results, 1..=RESULTS_MAX, reason)?;
        let size = asked.unwrap_or(RESULTS_MAX) as usize;
        let token = self.next_token.as_deref().filter(|token| !token.is_empty());
        let after =
            token.map(|token| last_name(token).ok_or_else(|| Fault::invalid("Invalid NextToken value.")));
        let queues =
            project.list_queues(&Listing { after: after.transpose()?, limit: size + 1, ..listing }).await?;
        let goes_on = asked.is_some() && queues.len() > size;
        Ok(Page {
            urls: queues.iter().take(size).map(|(queue, _)| call.url(project, &queue.name)).collect(),
            next_token: goes_on.then(|| URL_SAFE_NO_PAD.encode(queues[size - 1].0.name.as_str())),
        })
    }
}

/// A token holds the last name of the page before.
fn last_name(token: &str) -> Option<String> {
    String::from_utf8(URL_SAFE_NO_PAD.decode(token).ok()?)
        .ok()
        .filter(|name| name.parse::<QueueName>().is_ok())
}

impl Page {
    fn write(&self, reply: &mut Reply, names: Names) {
        reply.list(names, &self.urls, |reply, name, url| reply.text(name, url));
        if let Some(token) = &self.next_token {
            reply.plain("NextToken", token);
        }
    }
}
