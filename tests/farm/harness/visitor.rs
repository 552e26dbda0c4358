//! An HTTP client that sends a dashboard what a browser would, and follows no redirect.

use reqwest::header::{COOKIE, HeaderMap, ORIGIN, SET_COOKIE};
use reqwest::{Client, Method, RequestBuilder};
use tokio::runtime::Runtime;

pub struct Visitor {
    url: String,
    cookie: Option<String>,
    client: Client,
    runtime: Runtime,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Visitor {
    pub fn of(url: &str) -> Visitor {
        // Making one of these chooses reqwest's TLS provider.
        gfxfarm_agent::client::Client::new(url, "unused").unwrap();
        let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let (client, runtime) = (client.build().unwrap(), Runtime::new().unwrap());
        Visitor { url: url.to_owned(), cookie: None, client, runtime }
    }

    pub fn sign_in(&mut self, token: &str) -> Answer {
        let answer = self.post("/sign-in", &format!("token={token}&next=/fleet"));
        let cookie = answer.headers.get(SET_COOKIE).map(|cookie| cookie.to_str().unwrap());
        self.cookie = cookie.and_then(|cookie| cookie.split(';').next()).map(String::from);
        answer
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send(Method::GET, path, |request| request)
    }

    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let answer = self.get(path);
        assert_eq!(answer.status, 200, "{path}: {}", answer.body);
        answer.body
    }

    pub fn post(&self, path: &str, form: &str) -> Answer {
        self.send(Method::POST, path, |request| {
            let request = request.header("content-type", "application/x-www-form-urlencoded");
            request.header(ORIGIN, &self.url).body(form.to_owned())
        })
    }

    pub fn send(
        &self,
        method: Method,
        path: &str,
        finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Answer {
        let request = self.client.request(method, format!("{}{path}", self.url));
        let request = self.cookie.iter().fold(request, |request, it| request.header(COOKIE, it));
        self.runtime.block_on(async {
            let response = finish(request).send().await.unwrap();
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Answer { status, headers, body: response.text().await.unwrap() }
        })
    }
}
