//! Makes the schema, or brings the one that is there up to date.
//!
//! Tables change only through `sql/migrations/`, and a new schema is made by running all of those. The functions,
//! types and views of the other files hold no data, so they are replaced as a whole whenever their text differs.

use ackq_core::Fingerprint;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::functions::{DIGEST, FUNCTIONS, constant};
use super::{Connection, Fault};
use crate::cipher::Cipher;

/// Each makes the format of its number, and never changes once released. A release that changes any SQL adds one,
/// if only an empty one, so that the release before it refuses the schema. It also drops the functions that are gone.
const MIGRATIONS: [&str; 2] =
    [include_str!("../../sql/migrations/1.sql"), include_str!("../../sql/migrations/2.sql")];
const FORMAT: i32 = MIGRATIONS.len() as i32;
const FIRST_FORMAT_WITH_KEYS: i32 = 2;
const BEFORE: &str = include_str!("../../sql/migrations/before.sql");
const AFTER: &str = include_str!("../../sql/migrations/after.sql");

/// Running nodes lock tables in any order, so a migration may lose a deadlock.
const TRIES_MAX: usize = 5;

/// All of it is one transaction. Nodes that start together take turns, and all but the first find the work done.
pub async fn migrate(connection: &Connection, schema: &str, cipher: &Cipher) -> Result<(), Fault> {
    let client = &connection.client;
    let lock = u128::from_le_bytes(Fingerprint::of(&[b"ackq migration", schema.as_bytes()]).0) as i64;
    let begin = format!("BEGIN; SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock({lock})");
    for _ in 0..TRIES_MAX {
        client.batch_execute(&begin).await?;
        let Some(format) = prepare(client, schema, cipher).await? else {
            return Ok(client.batch_execute("COMMIT").await?);
        };
        let Err(error) = install(client, format).await else { return Ok(()) };
        match error.code() {
            Some(&SqlState::T_R_DEADLOCK_DETECTED) => client.batch_execute("ROLLBACK").await?,
            Some(&SqlState::LOCK_NOT_AVAILABLE) => break,
            _ if format == 0 => return Err(error.into()),
            _ => return Err(not_upgraded(schema, Fault::from(error).cause())),
        }
    }
    Err(not_upgraded(schema, "its tables stay in use, as by an export or a pg_dump; try again after that"))
}

/// The format to start from, which is zero for a schema with no tables. None if there is nothing to do.
async fn prepare(client: &Client, schema: &str, cipher: &Cipher) -> Result<Option<i32>, Fault> {
    let asked = "SELECT ARRAY(SELECT relname::text FROM pg_class WHERE relnamespace = n.oid)
        FROM pg_namespace n WHERE nspname = $1";
    match client.query_opt(asked, &[&schema]).await?.map(|row| row.get::<_, Vec<String>>(0)) {
        // Even with IF NOT EXISTS this needs a right that the owner of a ready-made schema may lack.
        None => Ok(client.batch_execute(&format!("CREATE SCHEMA \"{schema}\"")).await.map(|()| Some(0))?),
        Some(tables) if tables.is_empty() => Ok(Some(0)),
        Some(tables) if tables.iter().any(|table| table == "cluster") => match stored_format(client).await? {
            format if format > FORMAT => Err(newer_format(schema, format)),
            FORMAT if has_our_functions(client).await? => Ok(None),
            format => {
                if format >= FIRST_FORMAT_WITH_KEYS {
                    // A node that cannot serve must not stop those that can.
                    let row = client.query_typed_one("SELECT key_ids FROM cluster", &[]).await?;
                    cipher.lacks(&row.try_get::<_, Vec<_>>(0)?).map(Fault::Refused).map_or(Ok(()), Err)?;
                }
                tracing::info!(
                    schema,
                    from = format,
                    to = FORMAT,
                    "upgrading the schema; older nodes will stop"
                );
                Ok(Some(format))
            }
        },
        Some(_) => Err(Fault::Refused(format!(
            "the schema \"{schema}\" has tables that are not ackq's; name another with ?schema="
        ))),
    }
}

async fn install(client: &Client, format: i32) -> Result<(), tokio_postgres::Error> {
    let is_new = format == 0;
    if !is_new {
        client.batch_execute(BEFORE).await?;
    }
    for migration in MIGRATIONS.iter().skip(format as usize) {
        client.batch_execute(migration).await?;
    }
    let functions = FUNCTIONS.clone() + &constant("functions_digest", "text", &*DIGEST);
    if is_new {
        client.batch_execute(&format!("{functions} INSERT INTO cluster VALUES ({FORMAT})")).await?;
    } else {
        drop_earlier(client, &functions).await?;
        client.batch_execute(&format!("{functions} UPDATE cluster SET format = {FORMAT}; {AFTER}")).await?;
    }
    client.batch_execute("COMMIT").await
}

/// Drops what has the name of something that `functions` makes. What others keep in the schema stays.
async fn drop_earlier(client: &Client, functions: &str) -> Result<(), tokio_postgres::Error> {
    let names = |start: &str| -> Vec<_> {
        functions.lines().filter_map(|line| line.strip_prefix(start)?.split(['(', ' ']).next()).collect()
    };
    let asked = "SELECT string_agg(oid::regprocedure::text, ', ') FROM pg_proc
        WHERE pronamespace = current_schema()::regnamespace AND proname::text = ANY ($1)";
    let signatures: String = client.query_one(asked, &[&names("CREATE FUNCTION ")]).await?.try_get(0)?;
    let [views, types] = ["CREATE VIEW ", "CREATE TYPE "].map(|start| names(start).join(", "));
    let drops =
        format!("DROP VIEW IF EXISTS {views}; DROP FUNCTION {signatures}; DROP TYPE IF EXISTS {types}");
    client.batch_execute(&drops).await
}

/// Why a running node must stop, if another has changed the schema under it.
pub async fn replaced(connection: &Connection, schema: &str) -> Result<Option<Fault>, Fault> {
    let format = stored_format(&connection.client).await?;
    if format > FORMAT {
        return Ok(Some(newer_format(schema, format)));
    }
    if format == FORMAT && has_our_functions(&connection.client).await? {
        return Ok(None);
    }
    Ok(Some(Fault::Refused(format!(
        "the schema \"{schema}\" was restored, or changed by another build of ackq; start all nodes again with one build"
    ))))
}

async fn stored_format(client: &Client) -> Result<i32, Fault> {
    Ok(client.query_typed_one("SELECT format FROM cluster", &[]).await?.try_get(0)?)
}

async fn has_our_functions(client: &Client) -> Result<bool, Fault> {
    Ok(client.query_typed_one("SELECT functions_digest()", &[]).await?.try_get::<_, &str>(0)? == *DIGEST)
}

fn newer_format(schema: &str, format: i32) -> Fault {
    Fault::Refused(format!(
        "the schema \"{schema}\" has format {format}, from a newer ackq; this one knows format {FORMAT}, so upgrade it"
    ))
}

fn not_upgraded(schema: &str, cause: &str) -> Fault {
    Fault::Refused(format!("the schema \"{schema}\" could not be upgraded, and is as it was: {cause}"))
}
