use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::{APIService, ServiceReference};
use serde_json::{Value, json};

use super::authority::{self, Authority};
use super::bundle::{self, ForeignRoots, GRACE, Root};
use super::plan::{ApiServiceAction, Desired};
use super::secret::rotated;
use super::signer::{Candidate, choose};
use crate::runtime::metrics_api::Api;

const LIFETIME: Duration = Duration::from_secs(9000);

fn at(second: u64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + Duration::from_secs(second)
}

fn ca(made_at: u64) -> Authority {
    Authority::generate(at(made_at), LIFETIME).unwrap()
}

fn roots(authorities: &[Authority]) -> Vec<Root> {
    authorities.iter().map(|it| it.root.clone()).collect()
}

#[test]
fn a_ca_gets_a_successor_after_two_thirds_and_stays_until_it_expires() {
    let after = |stored: &[Authority], second| rotated(stored, LIFETIME, at(second)).unwrap();
    let first = after(&[], 0).unwrap();
    assert!(after(&first, 5999).is_none());
    let both = after(&first, 6000).unwrap();
    assert_eq!((both.len(), &both[0].root), (2, &first[0].root));
    assert!(after(&both, 8999).is_none());
    assert_eq!(roots(&after(&both, 9000).unwrap()), roots(&both[1..]));
    let after_a_long_outage = after(&both, 99_000).unwrap();
    assert_eq!(after_a_long_outage.iter().map(Authority::made_at).collect::<Vec<_>>(), [at(99_000)]);
    assert_eq!(
        rotated(&first, LIFETIME / 10, at(600)).unwrap().unwrap().len(),
        2,
        "a shorter lifetime applies at once"
    );
}

#[test]
fn stored_cas_read_back_and_damage_is_named() {
    let two = [ca(0), ca(1)];
    let (certificates, keys) = authority::encode(&two);
    assert_eq!(roots(&authority::decode(&certificates, &keys).unwrap()), roots(&two));
    let (one, one_key) = authority::encode(&two[..1]);
    let other_key = authority::encode(&two[1..]).1;
    let leaf = rcgen::generate_simple_self_signed([]).unwrap();
    let (leaf, leaf_key) = (leaf.cert.pem(), leaf.signing_key.serialize_pem());
    for (certificates, keys, words) in [
        (&b""[..], &keys[..], "ca.crt is missing"),
        (&certificates[..certificates.len() - 99], &keys, "ca.crt is missing or is not PEM"),
        (&certificates, &one_key, "one PKCS #8 key for each"),
        (&one, b"junk", "one PKCS #8 key for each"),
        (&one, &other_key, "does not belong"),
        (leaf.as_bytes(), leaf_key.as_bytes(), "is not a CA"),
    ] {
        let error = authority::decode(certificates, keys).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_new_ca_signs_once_it_has_settled_in_the_bundle_or_nothing_else_is_left() {
    let ca = |expiry, published: Option<u64>, signs_now| Candidate {
        expiry: at(expiry),
        published: published.map(at),
        signs_now,
    };
    for (why, old, new, expected) in [
        ("not published", ca(500, Some(0), true), ca(900, None, false), Some(0)),
        ("only just published", ca(500, Some(0), true), ca(900, Some(71), false), Some(0)),
        ("settled", ca(500, Some(0), true), ca(900, Some(70), false), Some(1)),
        ("a start knows nothing of the bundle", ca(500, None, false), ca(900, None, false), Some(0)),
        ("a failed read does not go back", ca(500, None, false), ca(900, None, true), Some(1)),
        ("the new one fell out of the bundle", ca(500, Some(0), false), ca(900, None, true), Some(0)),
        ("the old one is about to expire", ca(110, Some(0), true), ca(900, Some(99), false), Some(1)),
        ("but is the only one published", ca(110, Some(0), true), ca(900, None, false), Some(0)),
        ("the old one has expired", ca(100, Some(0), true), ca(900, None, false), Some(1)),
        ("both have", ca(50, Some(0), true), ca(100, Some(0), false), None),
    ] {
        assert_eq!(choose(&[old, new], Duration::from_secs(30), at(100)), expected, "{why}");
    }
}

#[test]
fn a_root_that_is_not_ours_stays_for_a_grace_and_replicas_agree_on_the_order() {
    let both = roots(&[ca(0), ca(1)]);
    let (old, new) = both.split_at(1);
    let (mut ahead, mut behind) = (ForeignRoots::default(), ForeignRoots::default());
    assert_eq!(ahead.bundle(new, old, at(10)), both);
    assert_eq!(behind.bundle(old, &both, at(10)), both);
    assert_eq!(ahead.bundle(new, &both, at(9) + GRACE), both);
    assert_eq!(ahead.bundle(new, &both, at(10) + GRACE), new);
    assert_eq!(ForeignRoots::default().bundle(new, &both, at(9000)), new, "an expired one goes at once");
    assert_eq!(bundle::decode(&bundle::encode(&both)).unwrap(), both);
}

fn desired(owner_uid: Option<&str>) -> Desired {
    let service = ServiceReference { namespace: Some("ops".into()), name: Some("queuewake".into()), port: Some(443) };
    Desired { service, owner: Some("role".into()), owner_uid: owner_uid.map(Into::into) }
}

fn action(desired: &Desired, found: Option<&Value>, has_other_adapter: bool) -> ApiServiceAction {
    let found: Option<APIService> = found.map(|found| serde_json::from_value(found.clone()).unwrap());
    desired.action(Api::CustomV1beta2, found.as_ref(), has_other_adapter, b"roots".to_vec())
}

fn ours() -> Value {
    let ApiServiceAction::Create(mut object) = action(&desired(Some("1")), None, false) else {
        panic!("it is not created")
    };
    object["metadata"]["resourceVersion"] = "7".into();
    object
}

fn patch(desired: &Desired, found: &Value, has_other_adapter: bool) -> Value {
    let ApiServiceAction::Patch(patch) = action(desired, Some(found), has_other_adapter) else {
        panic!("it is not patched")
    };
    assert_eq!(patch["metadata"]["resourceVersion"], "7");
    patch
}

#[test]
fn an_api_service_is_created_only_with_its_owner_and_in_a_free_group() {
    assert_eq!(ours()["metadata"]["ownerReferences"][0]["uid"], "1");
    assert_eq!(action(&desired(None), None, false), ApiServiceAction::Leave);
    assert_eq!(action(&desired(Some("1")), None, true), ApiServiceAction::Leave);
    assert!(matches!(action(&Desired { owner: None, ..desired(None) }, None, false), ApiServiceAction::Create(_)));
}

#[test]
fn ours_is_written_only_when_it_is_wrong() {
    assert_eq!(action(&desired(Some("1")), Some(&ours()), false), ApiServiceAction::Leave);
    assert_eq!(action(&desired(None), Some(&ours()), false), ApiServiceAction::Leave, "an unread owner is not dropped");
    let owners = patch(&desired(Some("2")), &ours(), false)["metadata"]["ownerReferences"].take();
    assert_eq!((owners.as_array().unwrap().len(), &owners[0]["uid"]), (1, &json!("2")));
    assert_eq!(patch(&desired(Some("1")), &ours(), true)["spec"]["versionPriority"], 1);
    let mut insecure = ours();
    insecure["spec"]["insecureSkipTLSVerify"] = true.into();
    assert_eq!(patch(&desired(Some("1")), &insecure, false)["spec"].get("insecureSkipTLSVerify"), Some(&Value::Null));
}

#[test]
fn of_a_group_that_is_turned_off_only_what_we_made_is_deleted() {
    let release = |found: &Value| desired(Some("1")).release(&serde_json::from_value(found.clone()).unwrap());
    let (mut by_hand, mut overwritten) = (ours(), ours());
    by_hand["metadata"]["ownerReferences"] = Value::Null;
    overwritten["spec"]["service"]["namespace"] = "keda".into();
    assert_eq!((release(&ours()), release(&by_hand)), (ApiServiceAction::Delete, ApiServiceAction::Leave));
    assert!(matches!(release(&overwritten), ApiServiceAction::Patch(_)));
}

#[test]
fn another_adapters_loses_only_our_owner_reference() {
    for service in
        [json!({"namespace": "keda", "name": "queuewake"}), json!({"namespace": "ops", "name": "b"}), Value::Null]
    {
        let mut theirs = ours();
        theirs["spec"]["service"] = service;
        let released = json!({"metadata": {"resourceVersion": "7", "ownerReferences": []}});
        assert_eq!(patch(&desired(Some("1")), &theirs, true), released);
        theirs["metadata"]["ownerReferences"][0]["name"] = "their-role".into();
        assert_eq!(action(&desired(Some("1")), Some(&theirs), true), ApiServiceAction::Leave);
    }
}
