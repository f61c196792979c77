//! One server that holds data.

use std::sync::Arc;

use queuewake_core::Address;

use crate::connection::Listener;
use crate::counts::CountConnection;
use crate::payloads::PayloadConnection;
use crate::role::RoleHistory;
use crate::settings::Access;

/// Its two connections, each made at its first use.
pub struct Node {
    pub counts: CountConnection,
    pub payloads: Arc<PayloadConnection>,
}

impl Node {
    /// `announced`: Sentinels or a cluster named it as a primary, so it is read only while it is one.
    pub fn new(address: &Address, access: &Access, announced: bool, listener: Arc<dyn Listener>) -> Self {
        let role_history = Arc::new(RoleHistory::new(announced));
        Self {
            counts: CountConnection::new(address, access, announced, role_history.clone(), listener),
            payloads: Arc::new(PayloadConnection::new(address, access, role_history)),
        }
    }
}

/// The way to one key.
#[derive(Clone)]
pub struct Route {
    pub node: Arc<Node>,
    /// The node is importing the key's slot, and answers only straight after `ASKING`.
    pub asking: bool,
}
