//! Headless Chromium, driven through the few WebDriver commands that the tests need.

use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Farm, Lab, Process, Visitor, eventually};

const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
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

    /// Signed in to the farm as its admin.
    pub fn of_admin(farm: &Farm) -> Browser {
        let browser = Browser::start(farm.lab);
        browser.open(&format!("{}/sign-in", farm.url));
        browser.enter("#token", &farm.token);
        browser.await_text(".top", "Sign out");
        browser
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.send("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    pub fn emulate(&self, width: u32, scheme: &str) {
        let screen =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.devtools("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    pub fn open(&self, url: &str) {
        self.send("/url", json!({"url": url}));
    }

    /// Opens a path of the farm that is open.
    pub fn go(&self, path: &str) {
        self.open(&format!("{}{path}", self.ask("location.origin").as_str().unwrap()));
    }

    pub fn count(&self, selector: &str) -> u64 {
        self.ask(&format!("document.querySelectorAll({}).length", json!(selector)))
            .as_u64()
            .unwrap()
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
        self.act(selector, "value", json!({"text": format!("{text}{ENTER}")}));
    }

    /// The second click lands on whatever is there by then.
    pub fn double_click(&self, selector: &str) {
        let element = format!("document.querySelector({})", json!(selector));
        self.ask(&format!("{element}.scrollIntoView({{block: 'nearest'}})"));
        let middle = self.ask(&format!(
            "(it => [it.x + it.width / 2, it.y + it.height / 2])({element}.getBoundingClientRect())"
        ));
        for count in [1, 2] {
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({"type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": count});
                self.devtools("Input.dispatchMouseEvent", event);
            }
        }
    }

    /// Presses each key where the focus is.
    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes)});
        self.send("/actions", json!({"actions": [keyboard]}));
    }

    /// Presses Tab until the focus is on what matches.
    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        let is_there =
            || self.ask(&format!("document.activeElement.matches({})", json!(selector))) == true;
        let reached = (0..200).any(|_| {
            self.press(TAB);
            is_there()
        });
        assert!(reached, "Tab does not reach {selector}");
    }

    /// Saves the whole page in the directory that `GFXFARM_SCREENSHOTS` names, if it is set.
    pub fn photograph(&self, name: &str) {
        let Some(directory) = std::env::var_os("GFXFARM_SCREENSHOTS") else { return };
        let size = self.ask("[innerWidth, Math.min(document.documentElement.scrollHeight, 2400)]");
        let clip = json!({"x": 0, "y": 0, "width": size[0], "height": size[1], "scale": 1});
        let shot = self.devtools(
            "Page.captureScreenshot",
            json!({"captureBeyondViewport": true, "clip": clip}),
        );
        let png = BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
        std::fs::write(Path::new(&directory).join(format!("{name}.png")), png).unwrap();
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
