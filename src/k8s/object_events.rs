//! Reads the Events of one object.
//!
//! The API server has no index of Events, so a field selector makes it read all of a namespace from etcd. But it lists
//! them by name, and an Event's name begins with its object's. So the list is started there.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use k8s_openapi::api::core::v1::Event;
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use serde_json::json;

use super::{Error, within_deadline};

const PAGE: u32 = 32;
const MOST_PAGES: usize = 8;

/// Those of any object with this name. If they cannot be read, there are none.
pub async fn events_of(client: &kube::Client, namespace: &str, name: &str) -> Vec<Event> {
    let api = Api::<Event>::namespaced(client.clone(), namespace);
    match by_prefix(&api, &format!("{name}.")).await {
        // The token's form is the server's own affair, and a release may change it.
        Err(error) if error.code() == Some(400) => {
            let params = ListParams::default().fields(&format!("involvedObject.name={name}"));
            let list = within_deadline(api.list(&params.limit(PAGE * MOST_PAGES as u32))).await;
            list.map(|list| list.items).unwrap_or_default()
        }
        found => found.unwrap_or_default(),
    }
}

async fn by_prefix(api: &Api<Event>, prefix: &str) -> Result<Vec<Event>, Error> {
    // As the server writes it to go on from a key at the latest version.
    let start = json!({"v": "meta.k8s.io/v1", "rv": -1, "start": prefix});
    let mut token = BASE64_URL_SAFE_NO_PAD.encode(start.to_string());
    let mut events = Vec::new();
    for _ in 0..MOST_PAGES {
        let page = within_deadline(api.list(&ListParams::default().limit(PAGE).continue_token(&token))).await?;
        let is_past_them = page.items.last().is_none_or(|last| !last.name_any().starts_with(prefix));
        events.extend(page.items.into_iter().filter(|event| event.name_any().starts_with(prefix)));
        match page.metadata.continue_.filter(|next| !is_past_them && !next.is_empty()) {
            Some(next) => token = next,
            None => break,
        }
    }
    Ok(events)
}
