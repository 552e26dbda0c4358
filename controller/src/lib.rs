//! The gfxfarm controller: a thin shell of HTTP, database and blob store around a pure `policy`.

mod api;
mod archive;
mod backup;
mod blobs;
mod desk;
mod error;
mod intake;
mod listener;
mod nightly;
mod options;
mod policy;
mod store;
mod web;

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::OptionFuture;
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::wire::Role;
use quick_cache::sync::Cache;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

use self::archive::Archive;
pub use self::backup::{Copied, Storage};
use self::blobs::Blobs;
use self::desk::{Clerk, Desk};
pub use self::error::Error;
use self::error::{Cause, Result};
pub use self::listener::TlsOptions;
use self::listener::{Listener, Peer};
use self::nightly::Chores;
pub use self::options::Options;
use self::policy::{Run, Settings, Time};
use self::store::Store;

/// A listing can take 50 MB.
const CACHED_BLOBS: usize = 8;
/// Room for a whole fleet that reconnects at once.
const BACKLOG: u32 = 16384;
/// How long requests in progress get at shutdown. Whatever they do not finish is asked again.
const GRACE: Duration = Duration::from_secs(2);

pub struct Controller {
    app: Arc<App>,
    clerk: Clerk,
    /// A farm that lasts for one run has none.
    chores: Option<Chores>,
    listener: Listener,
    address: SocketAddr,
}

/// What every request shares.
struct App {
    desk: Desk,
    store: Store,
    blobs: Blobs,
    limits: api::Limits,
    lease_time: Duration,
    listings: Cache<Digest, Arc<Listing>>,
    archives: Cache<Digest, Arc<Archive>>,
    /// Replayed to look up a case.
    ended_runs: Cache<RunId, Arc<Run>>,
    public: bool,
    freezing: tokio::sync::Mutex<()>,
    scoring: tokio::sync::Mutex<()>,
}

impl Controller {
    /// Opens the state and binds the address. The first start writes `admin.token` in the state.
    pub async fn start(options: Options) -> Result<Controller> {
        let tls = options.tls.acceptor()?;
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
        let chores = Some(Chores::new(&nightly)?).filter(|_| !closed_fleet);
        std::fs::create_dir_all(&state).map_err(Error::file(&state))?;
        let blobs = Blobs::of_farm(blobs.as_deref(), &state)?;
        let mut store = Store::open(database.as_deref(), &state).await?;
        store.outbox.is_open = nightly.webhook.is_some();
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
        let (desk, clerk) =
            Desk::new(store.clone(), Settings { lease_time, quarantine_wait, closed_fleet });
        let (listings, archives) = (Cache::new(CACHED_BLOBS), Cache::new(CACHED_BLOBS));
        let app = App {
            desk,
            store,
            blobs,
            limits: Default::default(),
            lease_time,
            listings,
            archives,
            ended_runs: Cache::new(2),
            public: options.public,
            freezing: Default::default(),
            scoring: Default::default(),
        };
        Ok(Controller { app: Arc::new(app), clerk, chores, listener, address })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.listener.scheme(), self.address)
    }

    pub async fn issue_token(&self, role: Role) -> Result<String> {
        self.app.store.issue_token(role.into(), now()).await
    }

    pub async fn serve(self, stop: CancellationToken) -> Result<()> {
        let Controller { app, clerk, chores, listener, address } = self;
        let routes = routes(&app).into_make_service_with_connect_info::<Peer>();
        let server =
            axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
        let server = tokio::spawn(server.into_future());
        let chores = OptionFuture::from(chores.as_ref().map(|chores| chores.work(&app)));
        stop.run_until_cancelled(async {
            tokio::join!(clerk.work(), app.freeze_ended_runs(), chores)
        })
        .await;
        let served = tokio::time::timeout(GRACE, server).await;
        let _ = tokio::time::timeout(GRACE, app.store.close()).await;
        match served {
            Ok(Ok(Err(error))) => Err(Cause::Listen { address, error }.into()),
            _ => Ok(()),
        }
    }
}

/// Everything that is served. A test holds each route here to a table of who may use it.
fn routes(app: &Arc<App>) -> axum::Router {
    api::router(app.clone()).merge(web::router(app.clone()))
}

fn bind(address: SocketAddr) -> std::io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, address))
}

/// Each agent holds one open, and the usual soft limit is 1,024 files.
fn allow_many_connections() {
    #[cfg(unix)]
    {
        use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
        let raised =
            getrlimit(RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(RLIMIT_NOFILE, hard, hard));
        if let Err(error) = raised {
            tracing::warn!("cannot raise the limit on open files: {error}");
        }
    }
}

/// The file comes first: a token that nobody holds would lock the operator out.
async fn write_admin_token(store: &Store, state: &Path) -> Result<()> {
    let (secret, path) = (Store::new_secret(), state.join("admin.token"));
    write_secret(&path, &secret).map_err(Error::file(&path))?;
    store.add_token(&secret, Role::Admin.into(), now()).await
}

/// A temporary file is made for its owner alone, and appears whole.
fn write_secret(path: &Path, secret: &str) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    writeln!(file, "{secret}")?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

fn now() -> Time {
    Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// For work that grows with a run, which would otherwise hold up heartbeats.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Cause::Stopped.into(),
    })
}
