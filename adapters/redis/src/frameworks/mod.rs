//! Job frameworks, one file each. A file says how one queue lies in Redis, and `kit` does the rest.

#[cfg(test)]
mod fuzz;
pub(crate) mod kit;
mod register;

register::frameworks! {
    arq: Arq,
    dramatiq: Dramatiq,
    // BullMQ has all the keys that Bull has, so its signs are tried first.
    bullmq: BullMq,
    bull: Bull,
    celery: Celery,
    laravel: Laravel,
    rq: Rq,
    sidekiq: Sidekiq,
}
