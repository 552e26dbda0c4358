//! Headless Chromium, driven through the few WebDriver commands that the tests need.

use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Lab, Process, Visitor, eventually};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update";

pub struct Browser {
    driver: Visitor,
    session: String,
    _process: Process,
}

impl Browser {
    pub fn start(lab: &Lab) -> Browser {
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("TMPDIR", lab.path("tmp")).env("HOME", lab.root());
        let process = Process::start(command);
        let port = || {
            let output = process.stdout();
            Some(output.split_once("successfully on port ")?.1.split_once('.')?.0.to_owned())
        };
        eventually("chromedriver listens", || port().is_some());
        let driver = Visitor::of(&format!("http://127.0.0.1:{}", port().unwrap()));
        let mut flags = Vec::from_iter(FLAGS.split_whitespace());
        let is_root = lab.shell("id -u").stdout.trim() == "0";
        flags.extend(is_root.then_some("--no-sandbox"));
        let wanted =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let mut browser = Browser { driver, session: "/session".into(), _process: process };
        let session = browser.send("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser.emulate(1280, "light");
        browser
    }

    #[track_caller]
    fn send(&self, command: &str, body: Value) -> Value {
        let path = format!("{}{command}", self.session);
        let answer = self.driver.send(Method::POST, &path, |request| request.json(&body));
        assert_eq!(answer.status, 200, "{command} {body}: {}", answer.body);
        serde_json::from_str::<Value>(&answer.body).unwrap()["value"].take()
    }

    pub fn emulate(&self, width: u32, scheme: &str) {
        let devtools =
            |cmd, params| self.send("/goog/cdp/execute", json!({"cmd": cmd, "params": params}));
        let screen =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        devtools("Emulation.setDeviceMetricsOverride", screen);
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        devtools("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    pub fn open(&self, url: &str) {
        self.send("/url", json!({"url": url}));
    }

    /// The value of a JavaScript expression.
    pub fn ask(&self, expression: &str) -> Value {
        self.send("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// What a reader sees of all that matches.
    pub fn text(&self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        self.ask(&format!("{all}.map(it => it.innerText).join('\\n')")).as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn await_text(&self, selector: &str, part: &str) {
        eventually(&format!("{selector} says {part}"), || self.text(selector).contains(part));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    /// Types the text and presses Enter.
    #[track_caller]
    pub fn enter(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({"text": format!("{text}\u{e007}")}));
    }

    pub fn accept_dialog(&self) {
        self.send("/alert/accept", json!({}));
    }

    /// Since the last call. A breach of the Content-Security-Policy would be among them.
    pub fn errors(&self) -> Vec<Value> {
        let Value::Array(log) = self.send("/se/log", json!({"type": "browser"})) else { panic!() };
        log.into_iter().filter(|entry| entry["level"] == "SEVERE").collect()
    }

    /// A live page can replace an element between finding and using it.
    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) {
        eventually(&format!("{selector} holds still"), || {
            let found = self.send("/element", json!({"using": "css selector", "value": selector}));
            let element = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
            let path = format!("{}/element/{element}/{action}", self.session);
            let answer = self.driver.send(Method::POST, &path, |request| request.json(&body));
            assert!(answer.status == 200 || answer.body.contains("stale"), "{}", answer.body);
            answer.status == 200
        });
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.driver.send(Method::DELETE, &self.session, |request| request);
    }
}
