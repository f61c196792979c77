//! Matches selectors and labelled objects without going through a whole namespace.
//!
//! Each index gives candidates: every match is among them, and the caller tests each one.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::{Requirement, Selector, Test};
use crate::api::values::key::Key;

/// Counting stops here when the rarest of a selector's requirements is chosen.
const COMMON: usize = 64;

/// The names of objects, by the hash of something that they have.
#[derive(Debug, Default)]
pub struct NameIndex(BTreeSet<(u64, Arc<str>)>);

impl NameIndex {
    pub fn insert(&mut self, term: impl Hash, name: impl Into<Arc<str>>) {
        self.0.insert((hash(term), name.into()));
    }

    pub fn remove(&mut self, term: impl Hash, name: impl Into<Arc<str>>) {
        self.0.remove(&(hash(term), name.into()));
    }

    /// In the order of the names.
    pub fn get<T: Hash>(&self, term: T) -> impl Iterator<Item = &str> + use<'_, T> {
        let term = hash(term);
        self.0.range((term, Arc::default())..).take_while(move |(found, _)| *found == term).map(|(_, name)| &**name)
    }

    /// The terms of the selector's requirement that the fewest names have. `None` if no requirement needs a label.
    fn rarest<'a>(&self, namespace: &'a str, selector: &'a Selector) -> Option<Vec<Term<'a>>> {
        let count = |terms: &Vec<Term>| terms.iter().flat_map(|term| self.get(term)).take(COMMON).count();
        selector.0.iter().filter_map(|requirement| requirement.terms(namespace)).min_by_key(count)
    }
}

fn hash(term: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    term.hash(&mut hasher);
    hasher.finish()
}

/// A namespace, a label, and its value or any value.
type Term<'a> = (&'a str, &'a str, Option<&'a str>);

impl Requirement {
    /// An object that meets it has one of these.
    fn terms<'a>(&'a self, namespace: &'a str) -> Option<Vec<Term<'a>>> {
        let term = |value| (namespace, self.key.as_str(), value);
        match &self.test {
            Test::In(values) => Some(values.iter().map(|value| term(Some(value.as_str()))).collect()),
            Test::Exists | Test::Above(_) | Test::Below(_) => Some(vec![term(None)]),
            Test::NotIn(_) | Test::Absent => None,
        }
    }
}

/// The term that every object of a namespace has.
fn any_object(namespace: &str) -> Term<'_> {
    (namespace, "", None)
}

fn terms_of<'a>(namespace: &'a str, labels: impl Labelled<'a>) -> impl Iterator<Item = Term<'a>> {
    let terms = labels.flat_map(move |(label, value)| [(namespace, label, Some(value)), (namespace, label, None)]);
    terms.chain([any_object(namespace)])
}

/// An object's labels, each with its value.
pub trait Labelled<'a>: Iterator<Item = (&'a str, &'a str)> {}

impl<'a, I: Iterator<Item = (&'a str, &'a str)>> Labelled<'a> for I {}

/// From a selector to the objects that it may select.
#[derive(Debug, Default)]
pub struct LabelIndex(NameIndex);

impl LabelIndex {
    pub fn insert<'a>(&mut self, object: &'a Key, labels: impl Labelled<'a>) {
        let name = Arc::<str>::from(object.name.as_str());
        terms_of(&object.namespace, labels).for_each(|term| self.0.insert(term, name.clone()));
    }

    pub fn remove<'a>(&mut self, object: &'a Key, labels: impl Labelled<'a>) {
        let name = Arc::<str>::from(object.name.as_str());
        terms_of(&object.namespace, labels).for_each(|term| self.0.remove(term, name.clone()));
    }

    pub fn candidates(&self, namespace: &str, selector: &Selector) -> BTreeSet<&str> {
        let terms = self.0.rarest(namespace, selector).unwrap_or_else(|| vec![any_object(namespace)]);
        terms.into_iter().flat_map(|term| self.0.get(term)).collect()
    }
}

/// From an object to the owners of the selectors that may select it.
#[derive(Debug, Default)]
pub struct SelectorIndex(NameIndex);

impl SelectorIndex {
    pub fn insert(&mut self, owner: &Key, selector: &Selector) {
        let terms = self.0.rarest(&owner.namespace, selector).unwrap_or_else(|| vec![any_object(&owner.namespace)]);
        terms.into_iter().for_each(|term| self.0.insert(term, owner.name.as_str()));
    }

    /// It may also take out the owner's other selectors, so remove them all together.
    pub fn remove(&mut self, owner: &Key, selector: &Selector) {
        let terms = selector.0.iter().filter_map(|requirement| requirement.terms(&owner.namespace)).flatten();
        terms.chain([any_object(&owner.namespace)]).for_each(|term| self.0.remove(term, owner.name.as_str()));
    }

    pub fn candidates<'a>(&self, namespace: &'a str, labels: impl Labelled<'a>) -> BTreeSet<&str> {
        if self.0.0.is_empty() {
            return BTreeSet::new();
        }
        terms_of(namespace, labels).flat_map(|term| self.0.get(term)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SELECTORS: [&str; 8] = ["", "a=1", "a in (1,2),b=2", "a", "!a", "a!=1", "a>1,!b", "a notin (2),b in (1,3)"];

    #[test]
    fn every_match_is_a_candidate_and_nothing_stays_after_removal() {
        let objects: [&[(&str, &str)]; 5] =
            [&[], &[("a", "1")], &[("a", "2")], &[("a", "2"), ("b", "2")], &[("b", "3")]];
        let key = |index: usize| Key::new("shop", &index.to_string());
        let selectors = SELECTORS.map(|text| text.parse::<Selector>().unwrap());
        let (mut by_label, mut by_selector) = (LabelIndex::default(), SelectorIndex::default());
        objects.iter().enumerate().for_each(|(index, labels)| by_label.insert(&key(index), labels.iter().copied()));
        selectors.iter().enumerate().for_each(|(index, selector)| by_selector.insert(&key(index), selector));

        for (owner, selector) in selectors.iter().enumerate() {
            assert!(by_label.candidates("other", selector).is_empty());
            for (object, labels) in objects.iter().enumerate() {
                if selector.matches(|name| labels.iter().find(|(label, _)| *label == name).map(|(_, value)| *value)) {
                    assert!(
                        by_label.candidates("shop", selector).contains(&*key(object).name),
                        "{selector} {labels:?}"
                    );
                    let owners = by_selector.candidates("shop", labels.iter().copied());
                    assert!(owners.contains(&*key(owner).name), "{selector} {labels:?}");
                }
            }
        }
        objects.iter().enumerate().for_each(|(index, labels)| by_label.remove(&key(index), labels.iter().copied()));
        selectors.iter().enumerate().for_each(|(index, selector)| by_selector.remove(&key(index), selector));
        assert!(by_label.0.0.is_empty() && by_selector.0.0.is_empty());
    }

    #[test]
    fn a_label_that_all_share_adds_no_candidates() {
        let (mut by_label, mut by_selector) = (LabelIndex::default(), SelectorIndex::default());
        let labels = |name| [("app", "shop"), ("queue", name)].into_iter();
        let selector = |name: &str| format!("app=shop,queue={name}").parse::<Selector>().unwrap();
        let keys: Vec<_> = (0..1000).map(|index| Key::new("shop", &format!("q{index}"))).collect();
        for key in &keys {
            by_label.insert(key, labels(key.name.as_str()));
            by_selector.insert(key, &selector(&key.name));
        }
        assert_eq!(by_label.candidates("shop", &selector("q500")), ["q500"].into());
        assert!(by_selector.candidates("shop", labels("q500")).len() <= 2);
    }
}
