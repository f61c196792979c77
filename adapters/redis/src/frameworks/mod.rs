//! Job frameworks, one file each. A file says how one queue is stored in Redis, and `kit` does the rest.

#[cfg(test)]
mod fuzz;
pub(crate) mod kit;
mod register;

register::frameworks! {
    arq: Arq,
    dramatiq: Dramatiq,
    // BullMQ has all the keys that Bull has, so it is checked for first.
    bullmq: BullMq,
    bull: Bull,
    celery: Celery,
    laravel: Laravel,
    rq: Rq,
    sidekiq: Sidekiq,
}
