//! A feed of JSON Lines that wants a key, packs its answers, and honours conditions.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use flate2::write::GzEncoder;
use serde_json::{Value as Json, json};

use crate::contract::{self, Peer, Promises};
use crate::wayside::{MOST_BYTES, Wayside};
use crate::{SECRET, lines, readings, until};

const MODIFIED: &str = "Mon, 02 Mar 2026 08:00:00 GMT";

#[derive(Default)]
struct State {
    body: Vec<u8>,
    /// It breaks off in the middle of each answer.
    is_down: bool,
    /// A status and headers to answer with.
    refusal: Option<&'static str>,
    /// The statuses so far.
    answers: Vec<String>,
}

struct Feed {
    url: String,
    state: Arc<Mutex<State>>,
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let request: Vec<_> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let (has, mut state) = (|line: &str| request.iter().any(|it| it == line), state.lock().unwrap());
    let (etag, mut packer) = (format!("\"{}\"", state.body.len()), GzEncoder::new(Vec::new(), Default::default()));
    let mut body = Vec::new();
    let head = match state.refusal {
        Some(refusal) => refusal.into(),
        _ if !has(&format!("x-key: {SECRET}")) || !has(&format!("GET /feed?key={SECRET} HTTP/1.1")) => "403 No".into(),
        _ if state.is_down => return stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{\"n\":0}\n"),
        _ if has(&format!("if-none-match: {etag}")) && has(&format!("if-modified-since: {MODIFIED}")) => {
            "304 Same".into()
        }
        _ if !has("accept-encoding: gzip") => "406 Only packed".into(),
        _ => {
            body = packer.write_all(&state.body).and_then(|()| packer.finish())?;
            format!("200 OK\r\netag: {etag}\r\nlast-modified: {MODIFIED}\r\ncontent-encoding: gzip")
        }
    };
    state.answers.push(head[..3].into());
    let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), &body].concat())
}

impl Feed {
    fn new() -> Feed {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let feed =
            Feed { url: format!("http://{}/feed?key={SECRET}", listener.local_addr().unwrap()), state: state.clone() };
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = answer(stream, &state)));
        feed
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Peer for Feed {
    fn promises(&self) -> Promises {
        Promises { reads_once: true, is_picture: true, ..Promises::default() }
    }

    fn source(&self) -> Json {
        json!({ "kind": "http", "url": self.url, "headers": { "X-Key": SECRET }, "every": "100ms" })
    }

    fn feed(&mut self, messages: &[Vec<u8>]) {
        self.state().body.extend(lines(messages));
    }

    fn kill(&mut self) {
        self.state().is_down = true;
    }

    fn start(&mut self) {
        self.state().is_down = false;
    }
}

#[test]
fn keeps_the_contract() {
    contract::hold(&mut Feed::new());
}

#[test]
fn asks_conditionally_even_after_a_restart_and_waits_when_told_to() {
    let (mut feed, mut wayside) = (Feed::new(), Wayside::start());
    feed.feed(&readings(0..3));
    wayside.connect("in", &feed.source_definition());
    wayside.await_readings(3);
    wayside.kill();
    wayside.run("");
    wayside.await_state("in", "connected");
    let answers = feed.state().answers.clone();
    assert!(answers.len() > 1 && answers[1..].iter().all(|status| status == "304"), "{answers:?}");

    feed.state().refusal = Some("429 Slow down\r\nretry-after: 3600");
    let health =
        until("it has tried thrice", || Some(wayside.health("in")).filter(|it| it["failures"].as_u64() > Some(2)));
    assert!(health["error"].as_str().unwrap().contains("the feed has asked us to wait"), "{health}");
    assert_eq!(feed.state().answers.iter().filter(|status| *status == "429").count(), 1);
}

#[test]
fn a_key_follows_no_redirection_and_an_answer_unpacks_only_to_the_limit() {
    let (feed, wayside) = (Feed::new(), Wayside::start());
    feed.state().body = vec![b' '; 10 * MOST_BYTES];
    assert!(wayside.test(&feed.source_definition(), 502).contains("it has more than 200000 bytes"));
    feed.state().refusal = Some("302 Elsewhere\r\nlocation: /other");
    assert!(wayside.test(&feed.source_definition(), 502).contains("no redirection is followed"));
    assert_eq!(feed.state().answers, ["200", "302"]);
}
