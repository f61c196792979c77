//! Bursts of messages, with quiet times in which a workload can fall asleep.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use lapin::options::BasicPublishOptions;
use lapin::{BasicProperties, Channel, Confirmation, Connection};
use redis::AsyncConnectionConfig;
use redis::aio::MultiplexedConnection;
use tokio::time::{sleep, timeout};

use crate::history::{Message, Recorder};
use crate::queues::{Broker, Queue};
use crate::stack::Stack;

/// Longer than any freeze.
const DEADLINE: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const PERSISTENT: u8 = 2;

/// Past what queuewake fetches of one item, and large enough for a few to fill a stream's scan.
const HUGE_PAYLOAD: usize = 5 << 20;
const LARGE_PAYLOAD: usize = 200 << 10;

pub async fn produce(stack: &Stack, recorder: &Recorder, queue: Queue, mut rng: Rng) -> Infallible {
    let (mut producer, mut number) = (None, 0);
    loop {
        let burst = if rng.bool() { rng.u32(1..=3) } else { rng.u32(4..=30) };
        for place in 0..burst {
            number += 1;
            let work = if rng.u8(..40) == 0 { rng.u32(5000..15_000) } else { rng.u32(20..900) };
            // RabbitMQ shows only after some 20 s which pod has a long job.
            let work = if work > 12_000 && queue.broker() == Broker::RabbitMq { 3 * work } else { work };
            // The stream often has one, so that scale-downs come during it.
            let work = if queue == Queue::Stream && number % 40 == 10 { 35_000 } else { work };
            let body = format!("{}-{number} work={work}ms", queue.name());
            let mut padding = 0;
            if queue.broker() == Broker::Redis && stack.large_payloads.load(Relaxed) {
                padding = if place == 0 { HUGE_PAYLOAD } else { LARGE_PAYLOAD };
            }
            send_and_record(stack, recorder, &mut producer, queue, body, padding).await;
            sleep(Duration::from_millis(rng.u64(..150))).await;
        }
        sleep(Duration::from_millis(rng.u64(1000..40_000))).await;
    }
}

/// One message for each queue, which must wake its workload after all the faults.
pub async fn send_last_messages(stack: &Stack, recorder: &Recorder) {
    for queue in Queue::ALL {
        let body = format!("{}-last work=100ms", queue.name());
        send_and_record(stack, recorder, &mut None, queue, body, 0).await;
    }
}

/// Sends the message until its broker confirms it, so it may arrive twice.
async fn send_and_record(
    stack: &Stack,
    recorder: &Recorder,
    producer: &mut Option<Producer>,
    queue: Queue,
    body: String,
    padding: usize,
) {
    let padded = body.clone() + &" ".repeat(padding);
    while !matches!(timeout(DEADLINE, send(stack, producer, queue, &padded)).await, Ok(Ok(()))) {
        *producer = None;
        sleep(RETRY_PAUSE).await;
    }
    recorder.history().messages.push(Message { queue, body, sent: recorder.now(), started: None, done: None });
}

enum Producer {
    Redis(MultiplexedConnection),
    RabbitMq { channel: Channel, _connection: Box<Connection> },
}

async fn send(stack: &Stack, producer: &mut Option<Producer>, queue: Queue, body: &str) -> Result<()> {
    let producer = match producer {
        Some(producer) => producer,
        None => producer.insert(connect(stack, queue.broker()).await?),
    };
    let name = queue.name();
    match producer {
        Producer::Redis(redis) if queue == Queue::List => {
            redis::cmd("LPUSH").arg(&[name, body]).exec_async(redis).await?
        }
        Producer::Redis(redis) => redis::cmd("XADD").arg(&[name, "*", "body", body]).exec_async(redis).await?,
        Producer::RabbitMq { channel, .. } => {
            let options = BasicPublishOptions { mandatory: true, ..Default::default() };
            let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
            let answer =
                channel.basic_publish("".into(), name.into(), options, body.as_bytes(), properties).await?.await?;
            ensure!(matches!(answer, Confirmation::Ack(None)), "not confirmed: {answer:?}");
        }
    }
    Ok(())
}

async fn connect(stack: &Stack, broker: Broker) -> Result<Producer> {
    if broker == Broker::Redis {
        return Ok(Producer::Redis(connect_redis(stack).await?));
    }
    let connection = Connection::connect(&stack.amqp_url, Default::default()).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    Ok(Producer::RabbitMq { channel, _connection: connection.into() })
}

pub async fn connect_redis(stack: &Stack) -> Result<MultiplexedConnection> {
    let patient =
        AsyncConnectionConfig::new().set_connection_timeout(Some(DEADLINE)).set_response_timeout(Some(DEADLINE));
    Ok(redis::Client::open(stack.redis_url.as_str())?.get_multiplexed_async_connection_with_config(&patient).await?)
}
