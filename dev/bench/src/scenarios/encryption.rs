//! What encryption at rest costs, on either store.

use anyhow::Result;

use super::interleave;
use super::rates::{SHAPES, add_rate, one_run, rate_table};
use crate::options::Options;
use crate::programs::Kind;
use crate::report::Table;
use crate::server::Server;
use crate::work::{Protocol, Work};

pub async fn against_plain(options: &Options, start: impl AsyncFn(Kind) -> Result<Server>) -> Result<Table> {
    let mut table = rate_table("With an encryption key".into(), "Ratio to plain");
    for shape in options.shapes(&SHAPES) {
        let work = Work::new(Protocol::Native, shape, options.body_bytes);
        let measure = async |&kind: &Kind| {
            let server = start(kind).await?;
            server.create_queues(&work).await?;
            one_run(options, &server, work).await
        };
        let results = interleave(options, &[Kind::Open, Kind::Encrypted], measure).await?;
        for (store, outcomes) in ["plain", "encrypted"].into_iter().zip(&results) {
            add_rate(&mut table, shape, store.to_owned(), outcomes, Some(&results[0]));
        }
    }
    Ok(table)
}
