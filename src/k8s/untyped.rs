//! Objects as plain JSON, so that one which this release cannot decode spoils no other.

use kube::Resource;
use kube::api::{Api, ApiResource, DynamicObject, ListParams};

use super::{Error, list_in_pages};

const PAGE: u32 = 250;

/// The objects of kind `K` in a namespace, or with `None` in all.
pub fn untyped<K: Resource<DynamicType = ()>>(client: &kube::Client, namespace: Option<&str>) -> Api<DynamicObject> {
    let client = client.clone();
    let resource = ApiResource::erase::<K>(&());
    match namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    }
}

/// All of them, without their managed fields.
pub async fn list_untyped<K: Resource<DynamicType = ()>>(
    client: &kube::Client,
    namespace: Option<&str>,
) -> Result<Vec<DynamicObject>, Error> {
    let mut objects = Vec::new();
    let keep = |mut object: DynamicObject| {
        object.metadata.managed_fields = None;
        objects.push(object);
    };
    list_in_pages(&untyped::<K>(client, namespace), ListParams::default().limit(PAGE), u32::MAX, keep).await?;
    Ok(objects)
}
