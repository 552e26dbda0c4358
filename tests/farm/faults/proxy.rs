//! A load balancer for one agent that misbehaves on demand, and notes what was acknowledged.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use gfxfarm_jobs::wire::{Progress, Receipt};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::runtime::Runtime;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weather {
    Fair,
    /// Requests vanish.
    Partitioned,
    /// Requests arrive, and the answers vanish.
    Deaf,
    /// Each request and each answer is late by up to this.
    Slow(Duration),
    /// Each request arrives twice, and each report once more after the next.
    Echoing,
    /// A report that does not close its lease arrives after the next one.
    Shuffling,
}

pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

struct Shared {
    controllers: Vec<String>,
    client: reqwest::Client,
    weather: watch::Sender<Weather>,
    chance: Mutex<StdRng>,
    mishaps: AtomicUsize,
    overtaken: Mutex<Option<Request>>,
    accepted: Mutex<Vec<Progress>>,
}

#[derive(Clone)]
struct Request(Method, Uri, HeaderMap, Bytes);

impl Proxy {
    /// Each request goes to any one of the controllers.
    pub fn start(controllers: Vec<String>, seed: u64) -> Proxy {
        let client = gfxfarm_agent::client::http_builder(&controllers[0].parse().unwrap());
        let shared = Arc::new(Shared {
            controllers,
            client: client.tls_certs_only([]).build().unwrap(),
            weather: watch::Sender::new(Weather::Fair),
            chance: Mutex::new(StdRng::seed_from_u64(seed)),
            mishaps: AtomicUsize::new(0),
            overtaken: Mutex::default(),
            accepted: Mutex::default(),
        });
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = axum::Router::new().fallback(relay).with_state(shared.clone());
        runtime.spawn(axum::serve(listener, router).into_future());
        Proxy { url, shared, _runtime: runtime }
    }

    pub fn set(&self, weather: Weather) {
        self.shared.mishaps.store(0, SeqCst);
        self.shared.weather.send_replace(weather);
    }

    /// How many reports this weather has interfered with.
    pub fn mishaps(&self) -> usize {
        self.shared.mishaps.load(SeqCst)
    }

    /// The reports that a controller has accepted since the last call.
    pub fn take_accepted(&self) -> Vec<Progress> {
        std::mem::take(&mut self.shared.accepted.lock().unwrap())
    }
}

async fn relay(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request = Request(method, uri, headers, body);
    let (weather, report) = (*shared.weather.borrow(), request.report());
    let note_mishap = || shared.mishaps.fetch_add(report.is_some().into(), SeqCst);
    let is_partial = report.as_ref().is_some_and(|report| report.close.is_none());
    let answer = match weather {
        Weather::Partitioned => StatusCode::BAD_GATEWAY.into_response(),
        Weather::Slow(longest) => {
            note_mishap();
            let delay =
                || tokio::time::sleep(longest.mul_f64(shared.chance.lock().unwrap().random()));
            delay().await;
            let answer = shared.send(request.clone()).await;
            delay().await;
            answer
        }
        Weather::Echoing => {
            note_mishap();
            let answers = tokio::join!(shared.send(request.clone()), shared.send(request.clone()));
            answers.1
        }
        Weather::Shuffling if is_partial && shared.hold_back(&request) => {
            note_mishap();
            return serde_json::to_vec(&Receipt::Accepted).unwrap().into_response();
        }
        Weather::Fair | Weather::Deaf | Weather::Shuffling => shared.send(request.clone()).await,
    };
    if report.is_some() {
        let overtaken = shared.overtaken.lock().unwrap().take();
        if let Some(overtaken) = overtaken {
            shared.send(overtaken).await;
        }
        if weather == Weather::Echoing {
            shared.hold_back(&request);
        }
    }
    let mut weather = shared.weather.subscribe();
    let is_cut = |weather: &Weather| matches!(weather, Weather::Partitioned | Weather::Deaf);
    if is_cut(&weather.borrow()) {
        // A closing report waits for its log's upload, so losing that loses the report.
        shared.mishaps.fetch_add((request.1.path() != "/v1/agent/poll").into(), SeqCst);
        let _ = weather.wait_for(|weather| !is_cut(weather)).await;
        return StatusCode::BAD_GATEWAY.into_response();
    }
    answer
}

impl Request {
    fn report(&self) -> Option<Progress> {
        (self.1.path() == "/v1/agent/progress").then(|| serde_json::from_slice(&self.3).unwrap())
    }
}

impl Shared {
    /// There is room for one.
    fn hold_back(&self, request: &Request) -> bool {
        let mut overtaken = self.overtaken.lock().unwrap();
        let has_room = overtaken.is_none();
        overtaken.get_or_insert_with(|| request.clone());
        has_room
    }

    async fn send(&self, request: Request) -> Response {
        self.try_send(request).await.unwrap_or_else(|_| StatusCode::BAD_GATEWAY.into_response())
    }

    async fn try_send(&self, request: Request) -> reqwest::Result<Response> {
        let (report, Request(method, uri, headers, body)) = (request.report(), request);
        let choice = self.chance.lock().unwrap().random_range(0..self.controllers.len());
        let request = self.client.request(method, format!("{}{uri}", self.controllers[choice]));
        let answer = request.headers(headers).body(body).send().await?;
        let (status, headers) = (answer.status(), answer.headers().clone());
        let body = answer.bytes().await?;
        if serde_json::from_slice(&body).ok() == Some(Receipt::Accepted) {
            self.accepted.lock().unwrap().extend(report);
        }
        Ok((status, headers, body).into_response())
    }
}
