//! Small servers on loopback, which last until the process ends.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver};
use std::thread;

pub(super) fn serve(
    answer: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = Arc::new(answer);
    thread::spawn(move || {
        for (connection, answer) in listener.incoming().flatten().zip(std::iter::repeat(answer)) {
            thread::spawn(move || answer(connection));
        }
    });
    url
}

/// The URL of a server that has one file.
pub fn serve_file(name: &'static str, contents: Vec<u8>) -> String {
    serve(move |mut connection| {
        let lines = BufReader::new(&connection).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let (status, body) = match head.first().is_some_and(|line| line.contains(name)) {
            true => ("200 OK", contents.as_slice()),
            false => ("404 Not Found", &[][..]),
        };
        write!(connection, "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n", body.len())?;
        connection.write_all(body)
    })
}

pub struct Proxy {
    pub url: String,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    bytes: AtomicU64,
    cuts: AtomicU64,
}

impl Proxy {
    /// What the server has sent through it.
    pub fn bytes(&self) -> u64 {
        self.counts.bytes.load(SeqCst)
    }

    pub fn cuts(&self) -> u64 {
        self.counts.cuts.load(SeqCst)
    }
}

/// Cuts the first `cuts` connections on which the server sends `after` bytes.
pub fn cutting_proxy(upstream: &str, cuts: u64, after: u64) -> Proxy {
    let upstream = upstream.trim_start_matches("http://").to_owned();
    let counts = Arc::new(Counts::default());
    let shared = counts.clone();
    let url = serve(move |mut client| {
        let mut server = TcpStream::connect(&upstream)?;
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
        let (mut buffer, mut sent) = (vec![0; 64 << 10], 0);
        while let Ok(size @ 1..) = server.read(&mut buffer) {
            shared.bytes.fetch_add(size as u64, SeqCst);
            client.write_all(&buffer[..size])?;
            sent += size as u64;
            if sent >= after && shared.cuts.load(SeqCst) < cuts {
                shared.cuts.fetch_add(1, SeqCst);
                break;
            }
        }
        client.shutdown(Shutdown::Both)
    });
    Proxy { url, counts }
}

/// The URL of a proxy that passes on each answer at no more than this rate.
pub fn slow_proxy(upstream: &str, bytes_a_second: usize) -> String {
    let upstream = upstream.trim_start_matches("http://").to_owned();
    serve(move |mut client| {
        let mut server = TcpStream::connect(&upstream)?;
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
        let mut buffer = vec![0; bytes_a_second / 20];
        while let Ok(size @ 1..) = server.read(&mut buffer) {
            client.write_all(&buffer[..size])?;
            thread::sleep(std::time::Duration::from_secs_f64(size as f64 / bytes_a_second as f64));
        }
        client.shutdown(Shutdown::Both)
    })
}

/// For a server that cannot choose its own. They are below those that the kernel hands out.
pub fn free_ports<const N: usize>() -> [u16; N] {
    let bind = || TcpListener::bind(("127.0.0.1", rand::random_range(10_000..20_000))).ok();
    let listeners = [(); N].map(|()| std::iter::repeat_with(bind).flatten().next().unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().port())
}

/// The URL of a server that refuses every request as a controller would.
pub fn serve_refusal(status: u16, why: &'static str) -> String {
    serve(move |mut connection| {
        read_head(&connection)?;
        let body = serde_json::json!({"error": why}).to_string();
        let headers = format!("connection: close\r\ncontent-length: {}", body.len());
        write!(connection, "HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}")?;
        io::copy(&mut connection, &mut io::sink()).map(drop)
    })
}

/// An HTTP proxy for which every host is `upstream`. Gives its URL, and each connection's head.
pub fn forward_proxy(upstream: &str) -> (String, Receiver<String>) {
    let upstream = upstream.rsplit('/').next().unwrap().to_owned();
    let (sender, heads) = mpsc::channel();
    let url = serve(move |mut client| {
        let (head, mut server) = (read_head(&client)?, TcpStream::connect(&upstream)?);
        let _ = sender.send(head.clone());
        match head.starts_with("CONNECT") {
            true => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
            false => server.write_all(head.as_bytes())?,
        }
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
        io::copy(&mut server, &mut client)?;
        client.shutdown(Shutdown::Both)
    });
    (url, heads)
}

/// The URL of a proxy that refuses any request whose body is over `limit` bytes.
pub fn limiting_proxy(upstream: &str, limit: u64) -> String {
    let upstream = upstream.trim_start_matches("http://").to_owned();
    serve(move |mut client| {
        let head = read_head(&client)?;
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = Vec::new();
        (&client).take(length.map_or(0, |it| it.parse().unwrap())).read_to_end(&mut body)?;
        if body.len() as u64 > limit {
            return client
                .write_all(b"HTTP/1.1 413 -\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
        }
        let mut server = TcpStream::connect(&upstream)?;
        server.write_all(head.replacen("\r\n", "\r\nconnection: close\r\n", 1).as_bytes())?;
        server.write_all(&body)?;
        io::copy(&mut server, &mut client).map(drop)
    })
}

/// A byte at a time, so as to take nothing of what follows.
fn read_head(mut connection: &TcpStream) -> io::Result<String> {
    let (mut head, mut byte) = (String::new(), [0]);
    while !head.ends_with("\r\n\r\n") {
        connection.read_exact(&mut byte)?;
        head.push(byte[0].into());
    }
    Ok(head)
}
