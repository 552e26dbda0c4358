//! Starts the parts of a controller, and runs them until it is stopped.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use gfxfarm_jobs::wire::Role;
use tokio_util::sync::CancellationToken;

use crate::error::{Cause, Error, Result};
use crate::http::Certificate;
use crate::http::listener::{Listener, Peer, allow_many_connections, bind};
use crate::options::Options;
use crate::policy::farm::Settings;
use crate::services::admin_token::write_admin_token;
use crate::services::{Background, Services, place_older_runs};
use crate::store::{Blobs, Store};
use crate::system::now;
use crate::writer::{Writer, WriterHandle};

/// How long requests in progress get at shutdown. Whatever they do not finish is asked again.
const GRACE: Duration = Duration::from_secs(2);

pub struct Controller {
    services: Arc<Services>,
    writer: Writer,
    /// A farm that lasts for one run has none.
    background: Option<Background>,
    router: axum::Router,
    listener: Listener,
    address: SocketAddr,
}

impl Controller {
    /// Opens the state and binds the address. The first start writes `admin.token` in the state.
    pub async fn start(options: Options) -> Result<Controller> {
        let tls = Certificate::load(&options.tls)?;
        let Options {
            listen,
            state,
            database,
            blobs,
            lease_time,
            quarantine_wait,
            nightly,
            closed_fleet,
            ..
        } = options;
        let background = Some(Background::new(&nightly)?).filter(|_| !closed_fleet);
        std::fs::create_dir_all(&state).map_err(Error::file(&state))?;
        let blobs = Blobs::of_farm(blobs.as_deref(), &state)?;
        blobs.check_access().await?;
        let store =
            Store::open(database.as_deref(), &state).await?.with_webhook(nightly.webhook.is_some());
        if !store.has_admin().await? {
            write_admin_token(&store, &state).await?;
        }
        // Tests would inherit the limit from a controller that shares its process with agents.
        if !closed_fleet {
            allow_many_connections();
        }
        let (listener, address) =
            bind(listen).map_err(|error| Cause::Listen { address: listen, error })?;
        if tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!(
                "{address} has no TLS; give --tls-cert and --tls-key, unless a proxy adds it"
            );
        }
        let listener = Listener::new(listener, tls);
        let settings = Settings { lease_time, quarantine_wait, closed_fleet };
        let (handle, writer) = WriterHandle::new(store.clone(), settings);
        let services = Arc::new(Services::new(store, blobs, handle, lease_time));
        services.journals.upgrade_open_runs().await?;
        place_older_runs(&services).await?;
        let router = crate::http::router(Arc::clone(&services), options.public, options.contact);
        Ok(Controller { services, writer, background, router, listener, address })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.listener.scheme(), self.address)
    }

    /// `None` if it serves plain HTTP.
    pub fn certificate(&self) -> Option<Certificate> {
        self.listener.certificate()
    }

    pub async fn issue_token(&self, role: Role) -> Result<String> {
        self.services.store.issue_token(role.into(), now()).await
    }

    pub async fn serve(self, stop: CancellationToken) -> Result<()> {
        let url = self.url();
        let Controller { services, writer, background, router, listener, address } = self;
        let stop = stop.child_token();
        let routes = router.into_make_service_with_connect_info::<Peer>();
        let server =
            axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
        let server = tokio::spawn(server.into_future());
        let background = OptionFuture::from(
            background.as_ref().map(|background| background.run(&services, &url)),
        );
        let failure = tokio::select! {
            () = stop.cancelled() => None,
            error = writer.run() => Some(error),
            _ = async { tokio::join!(services.freezer.run(), background) } => None,
        };
        stop.cancel();
        let served = tokio::time::timeout(GRACE, server).await;
        let _ = tokio::time::timeout(GRACE, services.store.close()).await;
        match served {
            Ok(Ok(Err(error))) => Err(Cause::Listen { address, error }.into()),
            _ => failure.map_or(Ok(()), Err),
        }
    }

    #[cfg(test)]
    pub(crate) fn parts(&self) -> (Arc<Services>, axum::Router) {
        (Arc::clone(&self.services), self.router.clone())
    }

    /// Runs the writer and nothing else, so that a test chooses when the rest happens.
    #[cfg(test)]
    pub(crate) async fn run_writer(self) {
        self.writer.run().await;
    }
}
