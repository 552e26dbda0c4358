//! Delivers the outbox: to chats, and to the operator's webhook, signed as Standard Webhooks lays down.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gfxfarm_jobs::text::with_causes;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use ring::hmac;
use serde_json::Value;
use tokio::sync::Mutex;
use url::{Host, Url};

use crate::error::{Cause, Error, Result};
use crate::options::NightlyOptions;
use crate::policy::model::Time;
use crate::store::{Notification, Store};
use crate::system::now;

const SECRET_VARIABLE: &str = "GFXFARM_WEBHOOK_SECRET";
const SHORTEST_KEY: usize = 24;
const ANSWER_TIME: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(24 * 3600);
const GIVE_UP_AFTER: Duration = Duration::from_secs(3 * 24 * 3600);

pub struct Deliveries {
    webhook: Option<Webhook>,
    /// What receivers have asked for, by [`Notification::chat`]. A restart forgets it.
    holds: Mutex<HashMap<String, Hold>>,
}

struct Webhook {
    url: Url,
    keys: Vec<hmac::Key>,
    /// Empty for all.
    types: Vec<String>,
}

#[derive(Clone, Copy)]
enum Hold {
    Until(Time),
    Gone,
}

struct Undelivered {
    why: String,
    hold: Option<Hold>,
}

impl Deliveries {
    pub fn new(options: &NightlyOptions) -> Result<Deliveries> {
        let webhook = options.webhook.as_ref().map(|url| Webhook::new(url, options)).transpose()?;
        Ok(Deliveries { webhook, holds: Mutex::default() })
    }

    /// A notification can arrive twice, with the same id, but is not lost.
    pub async fn deliver_due(&self, store: &Store, dashboard: &str) -> Result<()> {
        let mut holds = self.holds.lock().await;
        while let Some(notification) = store.due_notification(now()).await? {
            match holds.get(&notification.chat) {
                Some(Hold::Gone) => store.discard(&notification).await?,
                Some(&Hold::Until(until)) if now() < until => {
                    store.set_due(&notification, until).await?
                }
                _ if !store.postpone(&notification, now() + 2 * ANSWER_TIME).await? => {}
                _ => match self.send(&notification, dashboard).await {
                    Ok(()) => store.discard(&notification).await?,
                    Err(failure) => {
                        holds.extend(failure.hold.map(|hold| (notification.chat.clone(), hold)));
                        try_later_or_give_up(store, &notification, failure).await?;
                    }
                },
            }
        }
        Ok(())
    }

    async fn send(&self, notification: &Notification, dashboard: &str) -> Result<(), Undelivered> {
        let request = match self.webhook.as_ref().filter(|_| notification.chat.is_empty()) {
            None => post(&web_address(&notification.chat)?)?.body(notification.body.clone()),
            Some(webhook) => match webhook.body(notification, dashboard)? {
                Some(body) => webhook.signed(&notification.id, body)?,
                None => return Ok(()),
            },
        };
        let unreachable = |error: reqwest::Error| {
            format!("cannot be reached: {}", with_causes(&error.without_url()))
        };
        let response = request.send().await.map_err(unreachable)?;
        let hold = match response.status() {
            status if status.is_success() => return Ok(()),
            StatusCode::GONE => Some(Hold::Gone),
            _ => response
                .headers()
                .get(RETRY_AFTER)
                .and_then(|it| retry_at(it.to_str().ok()?, now()))
                .map(Hold::Until),
        };
        Err(Undelivered { why: format!("answered {}", response.status()), hold })
    }
}

impl Webhook {
    /// Errors leave the URL out, since it is often a secret itself.
    fn new(url: &str, options: &NightlyOptions) -> Result<Webhook> {
        let refuse = |why: String| Error::from(Cause::Setting(format!("--webhook {why}")));
        let url = web_address(url).map_err(refuse)?;
        let secrets = match &options.webhook_secret_file {
            Some(file) => std::fs::read_to_string(file)
                .map_err(|why| Cause::Setting(format!("{}: {why}", file.display())))?,
            None => std::env::var(SECRET_VARIABLE).unwrap_or_default(),
        };
        let keys = Option::<Vec<_>>::from_iter(secrets.split_whitespace().map(key));
        let keys = keys.filter(|keys| matches!(keys.len(), 1 | 2)).ok_or_else(|| {
            refuse(format!(
                "needs a secret of at least {SHORTEST_KEY} bytes in base64, or two during a change, in \
                 {SECRET_VARIABLE} or --webhook-secret-file; `openssl rand -base64 32` makes one"
            ))
        })?;
        drop(post(&url).map_err(refuse)?);
        Ok(Webhook { url, keys, types: options.webhook_types.clone() })
    }

    /// With its link. `None` for a type that is not wanted.
    fn body(&self, notification: &Notification, dashboard: &str) -> Result<Option<String>, String> {
        let mut body: serde_json::Map<_, _> = serde_json::from_str(&notification.body)
            .map_err(|why| format!("cannot be told: {why}"))?;
        if !self.types.is_empty()
            && !self.types.iter().any(|it| body.get("type").is_some_and(|kind| kind == it))
        {
            return Ok(None);
        }
        let field = |name| body.get("data").and_then(|data| data.get(name)).and_then(Value::as_str);
        let page = match (field("run"), field("device")) {
            (Some(run), _) => format!("runs/{run}"),
            (None, Some(device)) => format!("fleet?q={device}"),
            (None, None) => String::new(),
        };
        body.insert("link".into(), format!("{dashboard}/{page}").into());
        Ok(Some(Value::from(body).to_string()))
    }

    fn signed(&self, id: &str, body: String) -> Result<reqwest::RequestBuilder, String> {
        let seconds = now().0 / 1000;
        let signatures =
            Vec::from_iter(self.keys.iter().map(|key| signature(key, id, seconds, &body)));
        let request =
            post(&self.url)?.header("webhook-id", id).header("webhook-timestamp", seconds);
        Ok(request.header("webhook-signature", signatures.join(" ")).body(body))
    }
}

impl From<String> for Undelivered {
    fn from(why: String) -> Undelivered {
        Undelivered { why, hold: None }
    }
}

async fn try_later_or_give_up(
    store: &Store,
    notification: &Notification,
    Undelivered { why, hold }: Undelivered,
) -> Result<()> {
    let receiver = if notification.chat.is_empty() { "the webhook" } else { "a schedule's chat" };
    let pause = match hold {
        Some(Hold::Gone) => {
            tracing::error!(
                "{receiver} {why}, so it gets nothing more until the controller is restarted"
            );
            return store.discard(notification).await;
        }
        _ if now().since(notification.written) >= GIVE_UP_AFTER => {
            tracing::error!("{receiver} {why}; giving up on {}", notification.body);
            return store.discard(notification).await;
        }
        Some(Hold::Until(until)) => until.since(now()).max(Duration::from_secs(1)),
        None => Duration::from_secs(1 << notification.attempts.min(12)).min(LONGEST_PAUSE),
    };
    tracing::warn!("{receiver} {why}; trying {} again in {pause:?}", notification.id);
    store.set_due(notification, now() + pause).await
}

/// `Retry-After` holds seconds or a date.
fn retry_at(header: &str, now: Time) -> Option<Time> {
    let date =
        || jiff::fmt::rfc2822::parse(header).ok()?.timestamp().as_millisecond().try_into().ok();
    let pause =
        header.parse().ok().map(Duration::from_secs).or_else(|| Some(Time(date()?).since(now)))?;
    Some(now + pause.min(LONGEST_ASKED_PAUSE))
}

pub fn web_address(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "takes an http or https URL".to_owned())
}

fn post(url: &Url) -> Result<reqwest::RequestBuilder, String> {
    // Fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring builds with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    if url.scheme() == "http" {
        http = http.tls_certs_only([]);
    }
    if is_loopback(url) {
        http = http.no_proxy();
    }
    let http = http.timeout(ANSWER_TIME).build().map_err(|why| with_causes(&why))?;
    Ok(http.post(url.clone()).header(CONTENT_TYPE, "application/json"))
}

fn key(secret: &str) -> Option<hmac::Key> {
    let secret = secret.trim_start_matches('\u{feff}').trim();
    let bytes = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok()?;
    (bytes.len() >= SHORTEST_KEY).then(|| hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

fn signature(key: &hmac::Key, id: &str, seconds: u64, body: &str) -> String {
    let tag = hmac::sign(key, format!("{id}.{seconds}.{body}").as_bytes());
    format!("v1,{}", BASE64_STANDARD.encode(tag))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_a_day() {
        let now = Time(1_800_000_000_000);
        let pause = |header| retry_at(header, now).map(|at| at.since(now).as_secs());
        assert_eq!(pause("120"), Some(120));
        assert_eq!(pause("Fri, 15 Jan 2027 08:01:00 GMT"), Some(60));
        assert_eq!(pause("99999999999999999"), Some(24 * 3600));
        assert_eq!(pause("soon"), None);
    }

    /// The expected value is what the `standardwebhooks` package for Python gives.
    #[test]
    fn a_signature_is_the_one_that_receivers_libraries_compute() {
        let key = key("\u{feff}whsec_Z2Z4ZmFybSB0ZXN0IHNlY3JldCwgMzIgYnl0ZXMhISE=\r\n").unwrap();
        assert_eq!(
            signature(&key, "msg_1", 1_800_000_000, r#"{"type":"x"}"#),
            "v1,sLRLSn/zB/OcS/YhnEIzes5EB+RoFRqmK155Rh+azKE="
        );
    }
}
