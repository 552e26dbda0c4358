//! Delivers the outbox to the operator's webhook, signed as Standard Webhooks lays down.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gfxfarm_jobs::text::with_causes;
use reqwest::header::CONTENT_TYPE;
use ring::hmac;
use url::{Host, Url};

use crate::error::{Cause, Error, Result};
use crate::options::NightlyOptions;
use crate::store::{Notification, Store};
use crate::system::now;

const SECRET_VARIABLE: &str = "GFXFARM_WEBHOOK_SECRET";
const SHORTEST_KEY: usize = 24;
const ANSWER_TIME: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const GIVE_UP_AFTER: Duration = Duration::from_secs(3 * 24 * 3600);

pub struct Webhook {
    url: Url,
    key: hmac::Key,
    http: reqwest::Client,
}

impl Webhook {
    /// Errors leave the URL out, since it is often a secret itself.
    pub fn new(options: &NightlyOptions) -> Result<Option<Webhook>> {
        let Some(url) = &options.webhook else { return Ok(None) };
        let refuse = |why: &str| Error::from(Cause::Setting(format!("--webhook {why}")));
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| refuse("takes an http or https URL"))?;
        let secret = match &options.webhook_secret_file {
            Some(file) => std::fs::read_to_string(file)
                .map_err(|why| Cause::Setting(format!("{}: {why}", file.display())))?,
            None => std::env::var(SECRET_VARIABLE).unwrap_or_default(),
        };
        let key = key(&secret).ok_or_else(|| {
            refuse(&format!(
                "needs a secret of at least {SHORTEST_KEY} bytes in base64, in {SECRET_VARIABLE} \
                 or --webhook-secret-file; `openssl rand -base64 32` makes one"
            ))
        })?;
        // Fails only if a provider is installed already.
        #[allow(deprecated, reason = "ring builds with a C compiler alone")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if url.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        if is_loopback(&url) {
            http = http.no_proxy();
        }
        let http = http.timeout(ANSWER_TIME).build().map_err(|why| refuse(&with_causes(&why)))?;
        Ok(Some(Webhook { url, key, http }))
    }

    /// A notification can arrive twice, with the same id, but is not lost.
    pub async fn deliver_due(&self, store: &Store) -> Result<()> {
        while let Some(notification) = store.due_notification(now()).await? {
            let is_ours = store.postpone(&notification, now() + 2 * ANSWER_TIME).await?;
            if !is_ours {
                continue;
            }
            let pause = Duration::from_secs(1 << notification.attempts.min(12)).min(LONGEST_PAUSE);
            match self.send(&notification).await {
                Ok(()) => store.discard(&notification).await?,
                Err(why) if now().since(notification.written) >= GIVE_UP_AFTER => {
                    tracing::error!("the webhook {why}; giving up on {}", notification.body);
                    store.discard(&notification).await?;
                }
                Err(why) => {
                    tracing::warn!(
                        "the webhook {why}; trying {} again in {pause:?}",
                        notification.id
                    );
                    store.set_due(&notification, now() + pause).await?;
                }
            }
        }
        Ok(())
    }

    async fn send(&self, notification: &Notification) -> Result<(), String> {
        let seconds = now().0 / 1000;
        let request = self.http.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        let request = request
            .header("webhook-id", &notification.id)
            .header("webhook-timestamp", seconds)
            .header(
                "webhook-signature",
                signature(&self.key, &notification.id, seconds, &notification.body),
            );
        match request.body(notification.body.clone()).send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("answered {}", response.status())),
            Err(error) => Err(format!("cannot be reached: {}", with_causes(&error.without_url()))),
        }
    }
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
