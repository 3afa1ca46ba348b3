//! A Wayside server beside the cluster.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::Value as Json;

use crate::cluster::{Cluster, agent};

pub const TOKEN: &str = "the-token-of-the-flink-test";

pub struct Server {
    process: Child,
    pub url: String,
}

impl Server {
    /// Only events and `POST /clock` move its clock.
    pub fn start(cluster: &Cluster, data: &str) -> Server {
        let arguments = format!("serve --data {data} --listen 127.0.0.1:0 --clock event --idle-timeout 0");
        let mut command = cluster.command("wayside", &arguments);
        let process = command.env("WAYSIDE_ADMIN_TOKEN", TOKEN).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut server = Server { process: process.unwrap(), url: String::new() };
        let mut lines = BufReader::new(server.process.stdout.take().unwrap()).lines();
        server.url = lines.find_map(|line| Some(line.ok()?.strip_prefix("Listening on ")?.into())).unwrap();
        server
    }

    #[track_caller]
    pub fn text(&self, method: &str, path: &str, body: &str) -> String {
        let request = ureq::http::Request::builder().method(method).uri(format!("{}/api/v1{path}", self.url));
        let answer = agent().run(request.header("authorization", format!("Bearer {TOKEN}")).body(body).unwrap());
        let (head, body) = answer.unwrap().into_parts();
        let text = std::io::read_to_string(body.into_reader()).unwrap();
        assert!(head.status.is_success(), "{method} {path}: {text}");
        text
    }

    #[track_caller]
    pub fn json(&self, method: &str, path: &str, body: &str) -> Json {
        serde_json::from_str(&self.text(method, path, body)).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
