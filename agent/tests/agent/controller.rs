//! A controller with no policy: it repeats the orders that a test has set, and keeps what it hears.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::wire::{Order, Orders, Poll, Progress, Receipt};

pub const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Books {
    pub blobs: HashMap<Digest, Vec<u8>>,
    pub orders: Vec<(String, Order)>,
    pub polls: Vec<Poll>,
    pub reports: Vec<Progress>,
    /// Each download's blob and first byte.
    pub downloads: Vec<(Digest, usize)>,
    /// The next downloads of more than this many bytes are cut there.
    pub cuts: Vec<usize>,
    /// The status with which reports are turned away, and how often that has happened.
    pub refusal: Option<u16>,
    pub refused: usize,
    pub is_lease_gone: bool,
}

#[derive(Clone)]
pub struct Controller {
    pub url: String,
    shared: Arc<(Mutex<Books>, Condvar)>,
}

impl Controller {
    pub fn start() -> Controller {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let controller = Controller { url, shared: Arc::default() };
        let server = controller.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || server.serve(&stream));
            }
        });
        controller
    }

    pub fn with<T>(&self, change: impl FnOnce(&mut Books) -> T) -> T {
        let result = change(&mut self.shared.0.lock().unwrap());
        self.shared.1.notify_all();
        result
    }

    #[track_caller]
    pub fn wait_for<T>(&self, look: impl Fn(&Books) -> Option<T>) -> T {
        let (books, changed) = &*self.shared;
        let waited =
            changed.wait_timeout_while(books.lock().unwrap(), PATIENCE, |it| look(it).is_none());
        let books = waited.unwrap().0;
        look(&books).unwrap_or_else(|| {
            panic!("it never happened; the last poll was {:?}", books.polls.last())
        })
    }

    pub fn store(&self, bytes: Vec<u8>) -> Digest {
        let digest = Digest::of(&bytes);
        self.with(|books| books.blobs.insert(digest, bytes));
        digest
    }

    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        let head =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let head: Vec<_> = head.collect();
        let number = |name: &str| {
            let value = head.iter().find_map(|line| line.strip_prefix(name));
            value.map_or(0, |value| value.trim_end_matches('-').parse().unwrap())
        };
        let mut body = vec![0; number("content-length: ")];
        reader.read_exact(&mut body)?;
        let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ');
        let (method, path) = (words.next().unwrap(), words.next().unwrap());
        let (status, answer) = match head.iter().any(|line| line == "authorization: Bearer secret")
        {
            true => self.with(|books| books.answer(method, path, body, number("range: bytes="))),
            false => (401, br#"{"error": "the token is not known"}"#.to_vec()),
        };
        let is_cut = |cut: &mut usize| method == "GET" && *cut < answer.len();
        let sent = self.with(|books| books.cuts.pop_if(is_cut)).unwrap_or(answer.len());
        write!(
            stream,
            "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
            answer.len()
        )?;
        stream.write_all(&answer[..sent])
    }
}

const REFUSAL: &[u8] = br#"{"error": "refused"}"#;

impl Books {
    fn answer(&mut self, method: &str, path: &str, body: Vec<u8>, from: usize) -> (u16, Vec<u8>) {
        if path == "/v1/agent/poll" {
            self.polls.push(serde_json::from_slice(&body).unwrap());
            return (200, serde_json::to_vec(&Orders { orders: self.orders.clone() }).unwrap());
        }
        if path == "/v1/agent/progress" {
            if let Some(status) = self.refusal {
                self.refused += 1;
                return (status, REFUSAL.to_vec());
            }
            let report: Progress = serde_json::from_slice(&body).unwrap();
            let earlier = self.reports.iter().filter(|other| other.lease == report.lease).count();
            if report.sequence as usize == earlier {
                self.reports.push(report);
            }
            let receipt = if self.is_lease_gone { Receipt::LeaseGone } else { Receipt::Accepted };
            return (200, serde_json::to_vec(&receipt).unwrap());
        }
        let digest = path.strip_prefix("/v1/blobs/").unwrap().parse().unwrap();
        match (method, self.blobs.get(&digest)) {
            ("PUT", _) => {
                assert_eq!(Digest::of(&body), digest);
                self.blobs.insert(digest, body);
                (204, Vec::new())
            }
            (_, None) => (404, REFUSAL.to_vec()),
            ("HEAD", _) => (200, Vec::new()),
            (_, Some(blob)) if from >= blob.len() => (416, Vec::new()),
            (_, Some(blob)) => {
                self.downloads.push((digest, from));
                (if from > 0 { 206 } else { 200 }, blob[from..].to_vec())
            }
        }
    }
}
