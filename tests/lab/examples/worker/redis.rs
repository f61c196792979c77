use std::time::Duration;

use anyhow::Result;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, cmd};

use crate::Shift;

/// A blocking read is never abandoned, as its answer could hold a message, so this is how late SIGTERM is noticed.
const BLOCK: Duration = Duration::from_millis(500);
const DEADLINE: Duration = Duration::from_secs(30);

pub enum Queue<'a> {
    List { key: &'a str },
    Stream { key: &'a str, group: &'a str },
}

/// For each stream, its entries: an id, then fields and values in turn.
type Entries = Vec<(String, Vec<(String, Vec<Vec<u8>>)>)>;

pub async fn consume(shift: &Shift, url: &str, queue: Queue<'_>) {
    // Redis requeues nothing, so an acknowledgement that fails is sent again on the next connection.
    let mut unsent: Option<Cmd> = None;
    let session = async || {
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(Some(DEADLINE)).set_response_timeout(Some(DEADLINE));
        let mut connection = Client::open(url)?.get_multiplexed_async_connection_with_config(&config).await?;
        queue.prepare(&mut connection).await?;
        loop {
            if let Some(acknowledgement) = &unsent {
                acknowledgement.exec_async(&mut connection).await?;
                unsent = None;
            }
            if shift.is_over() {
                return Ok(());
            }
            if let Some((message, acknowledgement)) = queue.take(&mut connection).await? {
                shift.work(&message).await;
                unsent = Some(acknowledgement);
            }
        }
    };
    shift.persist(session).await;
}

impl Queue<'_> {
    async fn prepare(&self, connection: &mut MultiplexedConnection) -> Result<()> {
        let Self::Stream { key, group } = *self else { return Ok(()) };
        match cmd("XGROUP").arg(&["CREATE", key, group, "0", "MKSTREAM"]).exec_async(connection).await {
            Err(error) if error.code() != Some("BUSYGROUP") => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// A message and the command that acknowledges it, if one arrives in time.
    async fn take(&self, connection: &mut MultiplexedConnection) -> Result<Option<(Vec<u8>, Cmd)>> {
        match *self {
            Self::List { key } => {
                let processing = format!("{key}:processing");
                let mut take = cmd("BLMOVE");
                take.arg(&[key, &processing, "RIGHT", "LEFT"]).arg(BLOCK.as_secs_f64());
                let message: Option<Vec<u8>> = take.query_async(connection).await?;
                Ok(message.map(|message| (message.clone(), cmd("LREM").arg(processing).arg(1).arg(message).clone())))
            }
            Self::Stream { key, group } => {
                let host = std::env::var("HOSTNAME").unwrap_or("worker".into());
                let (consumer, block) = (format!("{host}:{}", std::process::id()), BLOCK.as_millis().to_string());
                let mut take = cmd("XREADGROUP");
                take.arg(&["GROUP", group, &consumer, "COUNT", "1", "BLOCK", &block, "STREAMS", key, ">"]);
                let streams: Option<Entries> = take.query_async(connection).await?;
                let entry = streams.into_iter().flatten().flat_map(|(_, entries)| entries).next();
                Ok(entry.map(|(id, fields)| (fields.join(&b' '), cmd("XACK").arg(&[key, group, &id]).clone())))
            }
        }
    }
}
