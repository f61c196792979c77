//! What kind of request is being sent.

use http::Method;
use http::request::Parts;

/// What a request asks for, without its parameters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    method: Method,
    path: String,
    pub is_watch: bool,
}

impl Call {
    pub fn of(head: &Parts) -> Self {
        let is_watch = head.uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
        Self { method: head.method.clone(), path: head.uri.path().to_owned(), is_watch }
    }

    /// Whether it is safe to repeat. A review is posted, but changes nothing.
    pub fn is_read_only(&self) -> bool {
        let reviews = ["/apis/authentication.k8s.io/", "/apis/authorization.k8s.io/"];
        self.method == Method::GET || reviews.iter().any(|group| self.path.starts_with(group))
    }
}
