//! Builds that stand for one night's each, and a webhook's receiver.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex};

use super::network::serve;
use super::{Farm, Lab, repository};

/// Within 15% either way, and the same for the same build, case and repeat.
const NOISE: &str = r#"echo >>"$LAB/repeats.$night.$key"
draw=$({ echo "$night $key"; cat "$LAB/repeats.$night.$key"; } | sha256sum | cut -c1-7)
ms=$((ms * (850 + 0x$draw % 300) / 1000))"#;

impl Lab {
    /// Makes the build `night`, which lists a convolution for each of these batch sizes. Its
    /// MIOpenDriver takes 1000 ms, and then runs `speed`, which sees the batch size as `$n`.
    pub fn miopen_build(&self, night: &str, batches: &[u32], speed: &str) {
        let driver =
            std::fs::read_to_string(repository("jobs/tests/stand_ins/MIOpenDriver")).unwrap();
        let timing =
            format!("\nLAB={:?} night={night} ms=1000\n{speed}\nif fault crash;", self.root());
        self.script(
            &format!("{night}/bin/MIOpenDriver"),
            &driver.replacen("\nif fault crash;", &timing, 1),
        );
        let line = |n| format!("conv -n {n} -c 1 -H 8 -W 8 -k 8 -y 1 -x 1 -F 1\n");
        self.write(&format!("{night}/net.txt"), String::from_iter(batches.iter().map(line)));
    }

    /// Writes `job.yaml`, which runs `tests/programs/bad_night.cpp` from the build `build`.
    pub fn bad_night(&self, night: &str, cases: u32) {
        self.googletest("bad_night");
        self.shell("mkdir build && mv bad_night build").expect(0);
        let env = format!("{{NIGHT: {night}, CASES: {cases}, LAB: {:?}}}", self.root());
        let suite =
            format!("{{name: s, kind: gtest, program: '${{build}}/bad_night', env: {env}}}");
        self.write("job.yaml", format!("name: test\ntargets: [gfx1100]\nsuites: [{suite}]"));
    }

    pub fn noisy_miopen_build(&self, night: &str, batches: &[u32]) {
        self.miopen_build(night, batches, NOISE);
    }
}

#[derive(Clone)]
pub struct Delivery {
    pub id: String,
    pub signature: String,
    pub body: serde_json::Value,
    pub accepted: bool,
    pub at: std::time::Instant,
}

pub struct Receiver {
    pub url: String,
    deliveries: Arc<Mutex<Vec<Delivery>>>,
}

impl<'a> Farm<'a> {
    /// It has `--public` too.
    pub fn with_webhook(lab: &'a Lab, receiver: &Receiver) -> Farm<'a> {
        let secret = "whsec_Z2Z4ZmFybSB0ZXN0IHNlY3JldCwgMzIgYnl0ZXMhISE=".to_owned();
        let flags = format!("--public --webhook {}", receiver.url);
        Farm::start_in(lab, &flags, vec![("GFXFARM_WEBHOOK_SECRET", secret)])
    }
}

impl Receiver {
    /// Refuses the first delivery of each message.
    pub fn reluctant() -> Receiver {
        Receiver::answering(|tries| if tries == 0 { "503 Busy" } else { "204 No Content" })
    }

    /// `status` is given how often the message has come before. Headers may follow the status.
    pub fn answering(status: fn(usize) -> &'static str) -> Receiver {
        let deliveries = Arc::<Mutex<Vec<Delivery>>>::default();
        let log = deliveries.clone();
        let url = serve(move |mut connection| {
            let mut reader = BufReader::new(&connection);
            let lines = (&mut reader).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let header = |name| {
                head.iter().find_map(|it| it.strip_prefix(name)).unwrap_or_default().to_owned()
            };
            let mut body = vec![0; header("content-length: ").parse().unwrap()];
            reader.read_exact(&mut body)?;
            let (id, signature) = (header("webhook-id: "), header("webhook-signature: "));
            let mut log = log.lock().unwrap();
            let status = status(log.iter().filter(|earlier| earlier.id == id).count());
            let (accepted, at) = (status.starts_with('2'), std::time::Instant::now());
            log.push(Delivery {
                id,
                signature,
                body: serde_json::from_slice(&body)?,
                accepted,
                at,
            });
            write!(
                connection,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
            )
        });
        Receiver { url, deliveries }
    }

    pub fn all(&self) -> Vec<Delivery> {
        self.deliveries.lock().unwrap().clone()
    }

    pub fn accepted(&self, kind: &str) -> Vec<Delivery> {
        let all = self.deliveries.lock().unwrap();
        all.iter().filter(|it| it.accepted && it.body["type"] == kind).cloned().collect()
    }
}
