//! Takes each command of one read to the server that holds its key, through a cluster's redirects.

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use parking_lot::Mutex;
use queuewake_core::ReadError;
use redis::{Cmd, Value, cmd};

use crate::command::key_of;
use crate::counts::ServerFeatures;
use crate::errors;
use crate::payloads::FetchError;
use crate::topology::{MAX_REDIRECTS, Node, Redirect, Route, Servers, ViewResult, unsettled};

pub type Replies = Result<(Vec<Value>, ServerFeatures), ReadError>;

pub struct Routing {
    pub servers: Arc<Servers>,
    view: Shared<BoxFuture<'static, ViewResult>>,
    /// Keys that this read found elsewhere than the view has them.
    redirected: Mutex<HashMap<Vec<u8>, Route>>,
}

/// The commands of one round that go to one node.
struct NodeCommands {
    node: Arc<Node>,
    /// Each one's place in the round, and whether `ASKING` goes before it.
    commands: Vec<(usize, bool)>,
}

impl Routing {
    pub fn new(servers: Arc<Servers>) -> Self {
        Self { view: servers.view().shared(), servers, redirected: Mutex::default() }
    }

    /// Waits for the topology. Call it before any command, so that none waits for it and is overtaken by a later one.
    pub async fn prepare(&self) -> Result<(), ReadError> {
        self.view.clone().await.map(drop)
    }

    pub fn route(&self, key: &[u8]) -> Result<Route, ReadError> {
        if let Some(route) = self.redirected.lock().get(key) {
            return Ok(route.clone());
        }
        self.view.peek().ok_or_else(|| self.servers.timeout())?.as_ref().map_err(Clone::clone)?.owner(key)
    }

    /// One reply for each command. Commands for the same node keep their order.
    pub async fn request<F: Future<Output = Replies>>(
        &self,
        commands: Vec<Cmd>,
        send: impl Fn(Arc<Node>, Vec<Cmd>) -> F,
    ) -> Replies {
        if !self.servers.is_cluster() {
            return send(self.route(&[])?.node, commands).await;
        }
        Box::pin(self.request_in_cluster(commands, send)).await
    }

    async fn request_in_cluster<F: Future<Output = Replies>>(
        &self,
        commands: Vec<Cmd>,
        send: impl Fn(Arc<Node>, Vec<Cmd>) -> F,
    ) -> Replies {
        let mut values = vec![Value::Nil; commands.len()];
        let mut features: Option<ServerFeatures> = None;
        let mut unanswered: Vec<_> = (0..commands.len()).collect();
        for _ in 0..=MAX_REDIRECTS {
            let parts = self.split(&commands, std::mem::take(&mut unanswered))?;
            let sent = parts.iter().map(|part| {
                let mut pipeline = Vec::new();
                for &(index, asking) in &part.commands {
                    if asking {
                        pipeline.push(cmd("ASKING"));
                    }
                    pipeline.push(commands[index].clone());
                }
                send(part.node.clone(), pipeline)
            });
            for (part, replies) in parts.iter().zip(join_all(sent).await) {
                let (replies, offered) = replies?;
                features = Some(features.map_or(offered, |features| features.and(offered)));
                let mut replies = replies.into_iter();
                let mut next = || replies.next().ok_or_else(|| errors::bad_reply("a command"));
                for &(index, asking) in &part.commands {
                    if asking {
                        Redirect::check_asking(&next()?)?;
                    }
                    values[index] = next()?;
                    if self.follow(&values[index], &commands[index], &part.node)? {
                        unanswered.push(index);
                    }
                }
            }
            if unanswered.is_empty() {
                return Ok((values, features.unwrap_or_default()));
            }
            unanswered.sort_unstable();
        }
        Err(unsettled())
    }

    /// A command whose reply carries items. A cluster that cannot answer is a miss.
    pub async fn fetch<F: Future<Output = Result<Value, FetchError>>>(
        &self,
        command: Cmd,
        send: impl Fn(Route, Cmd) -> F,
    ) -> Result<Value, FetchError> {
        for _ in 0..=MAX_REDIRECTS {
            let route = self.route(key_of(&command)).or(Err(FetchError::Unavailable))?;
            let value = send(route.clone(), command.clone()).await?;
            if !self.follow(&value, &command, &route.node).or(Err(FetchError::Unavailable))? {
                return Ok(value);
            }
        }
        Err(FetchError::Unavailable)
    }

    /// Whether the reply sent the command's key elsewhere. A server that is not set up as a cluster is never followed.
    fn follow(&self, reply: &Value, command: &Cmd, from: &Node) -> Result<bool, ReadError> {
        if self.servers.is_cluster()
            && let Some(redirect) = Redirect::in_reply(reply, from.counts.address())?
        {
            self.redirected.lock().insert(key_of(command).to_vec(), self.servers.follow(&redirect));
            return Ok(true);
        }
        Ok(false)
    }

    fn split(&self, commands: &[Cmd], unanswered: Vec<usize>) -> Result<Vec<NodeCommands>, ReadError> {
        let mut parts: Vec<NodeCommands> = Vec::new();
        for index in unanswered {
            let Route { node, asking } = self.route(key_of(&commands[index]))?;
            match parts.iter_mut().find(|part| Arc::ptr_eq(&part.node, &node)) {
                Some(part) => part.commands.push((index, asking)),
                None => parts.push(NodeCommands { node, commands: vec![(index, asking)] }),
            }
        }
        Ok(parts)
    }
}
