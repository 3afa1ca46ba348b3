//! Webhooks and e-mail, to receivers that the tests run on loopback.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::hmac;

use super::*;

const QUICK: &str = "[webhooks]\nfirst_retry = '5ms'\nattempts = 3\ntimeout = '2min'\n";

pub fn receiver() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

pub struct Call {
    headers: HashMap<String, String>,
    body: String,
    stream: TcpStream,
}

pub fn next_call(receiver: &TcpListener) -> Call {
    let mut input = BufReader::new(receiver.accept().unwrap().0);
    let head = input.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let headers: HashMap<_, _> =
        head.filter_map(|line| line.split_once(": ").map(|(name, value)| (name.into(), value.to_owned()))).collect();
    let body = std::io::read_to_string(input.by_ref().take(headers["content-length"].parse().unwrap())).unwrap();
    Call { headers, body, stream: input.into_inner() }
}

impl Call {
    /// Tells the id of the message.
    fn answer(self, status: &str) -> i64 {
        self.reply(status)["id"].as_i64().unwrap()
    }

    pub fn reply(mut self, status: &str) -> Json {
        write!(self.stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
        serde_json::from_str(&self.body).unwrap()
    }
}

fn webhook(port: u16) -> Json {
    json!({ "epl": "select bus from Gps", "delivery": { "kind": "webhook", "url": format!("http://127.0.0.1:{port}/hook") } })
}

#[test]
fn a_webhook_is_signed_and_comes_again_after_a_crash() {
    let (mut server, (receiver, port)) =
        (Server::with(&format!("{EVENT_CLOCK} --allow-webhook 127.0.0.1"), QUICK), receiver());
    server.deploy("types", GPS);
    let made = server.post("/subscriptions", webhook(port)).ok();
    let key = STANDARD.decode(made["delivery"]["secret"].as_str().unwrap().strip_prefix("whsec_").unwrap()).unwrap();
    assert!(!server.get("/subscriptions").text.contains("whsec_") && !server.get("/audit").text.contains("whsec_"));
    server.publish([gps(0, "a", 1.0)]);
    let unanswered = next_call(&receiver);
    server.kill();
    server.run();

    let call = next_call(&receiver);
    assert_eq!((&call.body, &call.headers["webhook-id"]), (&unanswered.body, &unanswered.headers["webhook-id"]));
    assert_eq!(call.body, r#"{"id":1,"time":"2026-03-02T08:00:00Z","row":{"bus":"a"}}"#);
    let signed = format!("{}.{}.{}", call.headers["webhook-id"], call.headers["webhook-timestamp"], call.body);
    let signature = STANDARD.decode(call.headers["webhook-signature"].strip_prefix("v1,").unwrap()).unwrap();
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, &key), signed.as_bytes(), &signature).unwrap();
    call.answer("204 No Content");
    until("it is acknowledged", || (server.get("/subscriptions").ok()["items"][0]["pending"] == 0).then_some(()));
}

#[test]
fn a_message_that_is_not_taken_becomes_a_dead_letter_and_can_be_retried() {
    let (server, (receiver, port)) =
        (Server::with(&format!("{EVENT_CLOCK} --allow-webhook 127.0.0.0/8"), QUICK), receiver());
    server.deploy("types", GPS);
    let queue = server.subscribe_as(webhook(port));
    server.publish([gps(0, "a", 1.0), gps(1, "b", 1.0), gps(2, "c", 1.0)]);
    let moved = format!("307 Moved\r\nlocation: http://127.0.0.1:{port}/elsewhere");
    let answers = ["500 Oops", &moved, "503 Busy", "422 Never", "500 Oops", "200 OK"];
    assert_eq!(answers.map(|status| next_call(&receiver).answer(status)), [1, 1, 1, 2, 3, 3]);
    until("all are settled", || (server.get(&queue).ok()["pending"] == 0).then_some(()));
    let dead = server.get(&format!("{queue}/dead")).ok()["items"].take();
    assert_eq!(
        (each(&dead, "/attempts"), each(&dead, "/error")),
        ("3 1".into(), "the answer was 503 the answer was 422".into())
    );
    assert_eq!(server.post(&format!("{queue}/retry"), "").ok()["count"], 2);
    assert_eq!([(); 2].map(|()| next_call(&receiver).answer("200 OK")), [1, 2]);
}

#[test]
fn a_webhook_reaches_loopback_only_while_that_is_allowed() {
    let (mut server, (receiver, port)) = (Server::with("--allow-webhook 127.0.0.1", QUICK), receiver());
    server.deploy("types", GPS);
    let queue = server.subscribe_as(webhook(port));
    server.options.clear();
    server.restart();
    server.post("/subscriptions", webhook(port)).problem(403, "--allow-webhook");
    server
        .post("/subscriptions", webhook(port).to_string().replace("127.0.0.1", "localhost"))
        .problem(403, "not a public address");
    server.post("/subscriptions", webhook(port).to_string().replace("http:", "ftp:")).problem(400, "`url`");
    server.publish([gps(0, "a", 1.0)]);
    let error = until("it is dead", || {
        server.get(&format!("{queue}/dead")).ok()["items"][0]["error"].as_str().map(String::from)
    });
    assert!(error.contains("not a public address"), "{error}");
    receiver.set_nonblocking(true).unwrap();
    assert!(receiver.accept().is_err());
}

/// Plays the server's part of SMTP for one mail, and tells all that the client has said.
fn next_mail(receiver: &TcpListener, verdict: &str) -> String {
    let (mut stream, mut said, mut is_in_text) = (receiver.accept().unwrap().0, String::new(), false);
    stream.write_all(b"220 ready\r\n").unwrap();
    for line in BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok) {
        said += &format!("{line}\n");
        let answer = match (line.as_str(), is_in_text) {
            (".", true) => verdict,
            (_, true) => continue,
            ("DATA", _) => "354 go on",
            _ => "250 fine",
        };
        is_in_text = line == "DATA";
        write!(stream, "{answer}\r\n").unwrap();
    }
    said
}

#[test]
fn mail_goes_to_the_users_own_address_and_is_tried_again() {
    let (receiver, port) = receiver();
    let smtp = format!(
        "[smtp]\nhost = '127.0.0.1'\nport = {port}\nsecurity = 'none'\nfrom = 'Wayside <wayside@example.org>'\n"
    );
    let server = Server::with(EVENT_CLOCK, &format!("{QUICK}{smtp}"));
    server.deploy("types", GPS);
    let desk = server.user("desk", json!({ "roles": ["consumer"], "email": "desk@example.org" }));
    let new = |delivery| json!({ "epl": "select bus from Gps", "name": "Seen\r\nBcc: all@example.org", "delivery": delivery });
    desk.post("/subscriptions", new(json!({ "kind": "email", "to": "all@example.org" }))).problem(403, "own address");
    let queue = desk.subscribe_as(new(json!({ "kind": "email" })));
    server.publish([gps(0, "a", 1.0), gps(1, "b", 1.0)]);
    next_mail(&receiver, "451 later");
    let mail = next_mail(&receiver, "250 taken");
    for part in [
        "RCPT TO:<desk@example.org>\nDATA",
        "Subject: Seen  Bcc: all@example.org (2 messages)\n",
        "08:00:01Z, message 2\n  bus: \"b\"",
    ] {
        assert!(mail.contains(part), "no {part:?} in {mail}");
    }
    until("they are acknowledged", || (desk.get(&queue).ok()["pending"] == 0).then_some(()));
}
