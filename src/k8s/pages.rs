//! Reads a list in pages.

use std::fmt::Debug;

use kube::api::{Api, ListParams};
use serde::de::DeserializeOwned;

use super::{Error, within_deadline};

/// Hands over each object as its page arrives. False if the list has more than `most_pages`.
pub async fn list_in_pages<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    mut params: ListParams,
    most_pages: u32,
    mut take: impl FnMut(K),
) -> Result<bool, Error> {
    for _ in 0..most_pages {
        let page = within_deadline(api.list(&params)).await?;
        page.items.into_iter().for_each(&mut take);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}
