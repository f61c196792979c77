//! Several independent checks in one test, for servers that cost too much to start for each.

use std::cell::RefCell;
use std::panic::AssertUnwindSafe;

use futures::FutureExt;

/// Runs each subtest even if another has failed. When dropped, it fails the test with the names of those that did.
///
/// Declare it after the servers, so that it is dropped first and they print their logs.
#[derive(Debug, Default)]
pub struct Subtests {
    failed: RefCell<Vec<String>>,
}

impl Subtests {
    /// Runs one subtest. Several may run at once.
    pub fn run(&self, name: &str, subtest: impl Future<Output = ()>) -> impl Future<Output = ()> {
        // On the heap, since a test with many subtests would otherwise outgrow its thread's stack.
        let subtest = AssertUnwindSafe(Box::pin(subtest));
        async move {
            if subtest.catch_unwind().await.is_err() {
                eprintln!("The panic above failed the subtest {name:?}.");
                self.failed.borrow_mut().push(name.to_owned());
            }
        }
    }
}

impl Drop for Subtests {
    fn drop(&mut self) {
        let failed = self.failed.get_mut();
        // A second panic would abort the whole test process.
        if !failed.is_empty() && !std::thread::panicking() {
            panic!("these subtests failed: {failed:?}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    #[should_panic(expected = r#"these subtests failed: ["first", "third"]"#)]
    async fn each_failure_is_reported() {
        let subtests = Subtests::default();
        subtests.run("first", async { panic!("one") }).await;
        subtests.run("second", async {}).await;
        subtests.run("third", async { panic!("three") }).await;
    }
}
