//! Which node owns each slot, by a majority of the cluster's primaries. No failover happens without that majority.

use std::collections::HashMap;
use std::sync::Arc;

use queuewake_core::{Address, ErrorKind, ReadError};
use redis::{Pipeline, Value};

use super::address::no_endpoint;
use super::discovery_node::{Answers, DiscoveryNode, query_all};
use super::slots::SlotMap;
use crate::settings::Access;
use crate::{errors, reply};

/// The largest cluster that Redis is designed for.
const MAX_PRIMARIES: usize = 1000;

/// How many different lists of primaries one lookup tries.
const MAX_TRIES: usize = 3;

type Owners = SlotMap<Address>;

pub struct Cluster {
    seeds: Vec<Address>,
    access: Access,
    /// As of the last lookup that succeeded.
    primaries: Vec<Address>,
    discovery_nodes: HashMap<Address, Arc<DiscoveryNode>>,
}

impl Cluster {
    pub fn new(seeds: Vec<Address>, access: Access) -> Self {
        Self { seeds, access, primaries: Vec::new(), discovery_nodes: HashMap::new() }
    }

    pub async fn owners(&mut self) -> Result<Owners, ReadError> {
        let known = self.primaries.clone();
        let mut outcome = self.vote(&known).await;
        let mut asked = Vec::new();
        if outcome.is_err() {
            // Any one node can name the present primaries, but only their own vote confirms them.
            asked = self.seeds.iter().filter(|seed| !known.contains(seed)).chain(&known).cloned().collect();
            let Answers { answers, failure } = self.request(&asked, 1).await;
            if known.is_empty()
                && let Some(failure) = failure
            {
                outcome = Err(failure);
            }
            let mut tried = vec![known];
            for primaries in answers.iter().map(Owners::holders) {
                if outcome.is_err() && tried.len() <= MAX_TRIES && !tried.contains(&primaries) {
                    outcome = self.vote(&primaries).await;
                    asked.extend(primaries.iter().cloned());
                    tried.push(primaries);
                }
            }
        }
        let kept = if outcome.is_ok() { &self.primaries } else { &asked };
        self.discovery_nodes.retain(|address, _| kept.contains(address));
        outcome
    }

    async fn vote(&mut self, primaries: &[Address]) -> Result<Owners, ReadError> {
        let majority = primaries.len() / 2 + 1;
        let Answers { answers, failure } = self.request(primaries, majority).await;
        let owners = Owners::agreed(&answers, majority);
        if owners.is_empty() {
            return Err(failure.map_or_else(no_owner, no_majority));
        }
        // The agreed map may have gaps that leave a primary out, so take the next voters from the closest answer.
        if let Some(closest) = answers.iter().max_by_key(|answer| owners.similarity(answer)) {
            self.primaries = closest.holders();
        }
        Ok(owners)
    }

    async fn request(&mut self, nodes: &[Address], wanted: usize) -> Answers<Owners> {
        let discovery_nodes = nodes.iter().map(|address| {
            self.discovery_nodes
                .entry(address.clone())
                .or_insert_with(|| DiscoveryNode::new(address, &self.access))
                .clone()
        });
        let discovery_nodes: Vec<_> = discovery_nodes.collect();
        let mut command = Pipeline::new();
        command.cmd("CLUSTER").arg("SLOTS");
        query_all(&discovery_nodes, command, parse, |answers| answers.len() >= wanted).await
    }
}

fn parse(replies: &[Value], from: &Address) -> Result<Owners, ReadError> {
    let owners = match replies.first() {
        Some(Value::ServerError(error)) if error.code() == "NOPERM" => {
            return Err(ReadError::new(
                ErrorKind::Permission,
                "the user may not run CLUSTER SLOTS; grant +cluster|slots",
            ));
        }
        Some(Value::ServerError(_)) => {
            let message = format!("Redis at {from} is not a node of a cluster; give it as url, in place of cluster");
            return Err(ReadError::new(ErrorKind::Settings, message));
        }
        Some(rows) if reply::items(rows).is_some() => Owners::parse(rows, from).ok_or_else(no_endpoint)?,
        _ => return Err(errors::bad_reply("CLUSTER SLOTS")),
    };
    match owners.holders().len() {
        0 => Err(errors::unavailable("Cluster has no slots assigned; finish creating it")),
        1..=MAX_PRIMARIES => Ok(owners),
        _ => Err(errors::bad_reply("CLUSTER SLOTS")),
    }
}

fn no_majority(cause: ReadError) -> ReadError {
    ReadError::new(cause.kind, format!("no majority of the cluster's primaries answered: {}", cause.message))
}

pub fn no_owner() -> ReadError {
    errors::unavailable("Cluster has no agreed owner for a key's slot; if it lasts, run redis-cli --cluster check")
}
