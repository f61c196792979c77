//! Answers that all sources of a broker share from read to read, since they are too costly to find in each.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use queuewake_core::ReadError;
use tokio::time::Instant;

/// An answer, and until when it serves.
type Entry = (Arc<dyn Any + Send + Sync>, Instant);

#[derive(Default)]
pub struct Kept {
    answers: Mutex<HashMap<String, Entry>>,
    /// Held during a search, so that reads that overlap share it.
    search: tokio::sync::Mutex<()>,
}

impl Kept {
    pub async fn get_or_find<T: Send + Sync + 'static>(
        &self,
        name: String,
        lifetime: Duration,
        find: impl Future<Output = Result<T, ReadError>>,
    ) -> Result<Arc<T>, ReadError> {
        if let Some(answer) = self.get(&name) {
            return Ok(answer);
        }
        let _search = self.search.lock().await;
        if let Some(answer) = self.get(&name) {
            return Ok(answer);
        }
        let answer = Arc::new(find.await?);
        let mut answers = self.answers.lock();
        answers.retain(|_, (_, until)| Instant::now() < *until);
        answers.insert(name, (answer.clone(), Instant::now() + lifetime));
        Ok(answer)
    }

    fn get<T: Send + Sync + 'static>(&self, name: &str) -> Option<Arc<T>> {
        let (answer, until) = self.answers.lock().get(name)?.clone();
        if Instant::now() < until { answer.downcast().ok() } else { None }
    }

    /// The next connection may lead to another server.
    pub fn clear(&self) {
        self.answers.lock().clear();
    }
}
