//! Lets requests that ask the same thing at about the same time share one query.

use std::sync::Arc;
use std::time::Instant;

use quick_cache::sync::Cache;
use tokio::sync::Mutex;

use crate::error::{Error, Result};

const KEYS: usize = 1024;

/// An answer, and when its query began.
type Latest<T> = Arc<Mutex<Option<(Instant, T)>>>;

/// Not a cache: each answer comes from a query that began after it was asked for, so a token that
/// any controller has revoked is refused by all from then on.
pub struct Lookups<T>(Cache<String, Latest<T>>);

impl<T> Default for Lookups<T> {
    fn default() -> Self {
        Lookups(Cache::new(KEYS))
    }
}

impl<T: Clone> Lookups<T> {
    pub async fn get(&self, key: &str, query: impl Future<Output = Result<T>>) -> Result<T> {
        let asked = Instant::now();
        let latest = self.0.get_or_insert_with(key, || Ok::<_, Error>(Latest::default()))?;
        let mut latest = latest.lock().await;
        if let Some((_, answer)) = latest.as_ref().filter(|(began, _)| *began > asked) {
            return Ok(answer.clone());
        }
        Ok(latest.insert((Instant::now(), query.await?)).1.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn a_crowd_shares_the_first_query_that_began_after_it_asked() {
        let (lookups, queries) = (Lookups::default(), Cell::new(0));
        let ask = || {
            lookups.get("key", async {
                queries.set(queries.get() + 1);
                tokio::task::yield_now().await;
                Ok(queries.get())
            })
        };
        let answers = futures_util::future::try_join_all((0..4).map(|_| ask())).await.unwrap();
        assert_eq!(answers, [1, 2, 2, 2]);
        assert_eq!(ask().await.unwrap(), 3);
    }
}
