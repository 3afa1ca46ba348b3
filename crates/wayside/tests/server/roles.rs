//! Every route of the OpenAPI document against every role.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

const ANY: &str = "none publisher consumer author monitor link";
const PUBLISHERS: &str = "publisher link";
const CONSUMERS: &str = "consumer author link";
const ADVERTISERS: &str = "publisher author link";
const AUTHORS: &str = "author";
const ADMINS: &str = "";

const EVENT: &str = r#"{"@type":"Gps","@time":1772438400,"bus":"a"}"#;
const FILTERS: &str = r#"{"filters":[]}"#;
const SOURCE: &str = r#"{"kind":"folder","path":"inbox"}"#;

/// The request, its body, who may make it beside an admin, and the status that those get, in this order. A parameter is
/// its own name, so `{name}` is `name`. Whoever is not to get far asks for something that is not there.
const ROUTES: &[(&str, &str, &str, u16)] = &[
    ("GET //healthz", "", ANY, 200),
    ("GET //readyz", "", ANY, 200),
    ("GET //metrics", "", "monitor", 200),
    ("POST /login", r#"{"user":"nobody","password":""}"#, ANY, 401),
    ("POST /login/token", "", ANY, 204),
    ("POST /logout", "", ANY, 204),
    ("GET /me", "", ANY, 200),
    ("PUT /me/password", "{}", ANY, 400),
    ("PUT /users/{name}", r#"{"roles":["link"]}"#, ADMINS, 200),
    ("GET /users", "", ADMINS, 200),
    ("GET /users/{name}", "", ADMINS, 200),
    ("GET /tokens", "", ANY, 200),
    ("POST /tokens", "{}", ANY, 201),
    ("POST /tokens", r#"{"user":"admin"}"#, ADMINS, 201),
    ("DELETE /tokens/{id}", "", ANY, 404),
    ("PUT /modules/{name}", "@name('name') select bus from Gps#lastevent", AUTHORS, 200),
    ("GET /modules", "", CONSUMERS, 200),
    ("GET /modules/{name}", "", CONSUMERS, 200),
    ("GET /modules/{name}/versions", "", CONSUMERS, 200),
    ("GET /modules/{name}/versions/{version}", "", CONSUMERS, 200),
    ("GET /modules/{name}/diff?from=1&to=1", "", CONSUMERS, 200),
    ("POST /modules/{name}/rollback", r#"{"version":1}"#, AUTHORS, 200),
    ("POST /modules/{name}/pause", "", AUTHORS, 204),
    ("POST /modules/{name}/resume", "", AUTHORS, 204),
    ("GET /repository", "", CONSUMERS, 200),
    ("GET /statements", "", CONSUMERS, 200),
    ("GET /statements/{module}/{name}", "", CONSUMERS, 200),
    ("GET /statements/{module}/{name}/rows", "", CONSUMERS, 200),
    ("DELETE /modules/{name}", "", AUTHORS, 204),
    ("GET /templates", "", CONSUMERS, 200),
    ("GET /templates/{name}", "", CONSUMERS, 200),
    ("DELETE /templates/{name}", "", AUTHORS, 204),
    ("PUT /templates/{name}", "select * from Gps", AUTHORS, 200),
    ("PUT /templates/{name}/instances/{module}", "{}", AUTHORS, 409),
    ("PUT /channels/{name}", "{}", AUTHORS, 200),
    ("GET /channels", "", ANY, 200),
    ("GET /channels/{name}", "", ANY, 200),
    ("PUT /channels/{name}/offers/{offer}", FILTERS, PUBLISHERS, 200),
    ("DELETE /channels/{name}/offers/{offer}", "", PUBLISHERS, 204),
    ("GET /channels/{name}/offers/{offer}", "", ANY, 404),
    ("DELETE /channels/{name}", "", AUTHORS, 204),
    ("PUT /types/{name}", "create schema Door()", ADVERTISERS, 200),
    ("GET /types", "", ANY, 200),
    ("GET /types/{name}", "", ANY, 200),
    ("GET /types/{name}/xsd", "", ANY, 200),
    ("PUT /types/{name}/settings", "{}", ADVERTISERS, 200),
    ("DELETE /types/{name}", "", ADVERTISERS, 204),
    ("PUT /tables/{name}", "route,kmh\nr1,50", AUTHORS, 200),
    ("DELETE /tables/{name}", "", AUTHORS, 204),
    ("POST /events", EVENT, PUBLISHERS, 200),
    ("POST /events/preview", EVENT, ADVERTISERS, 200),
    ("GET /events", "", CONSUMERS, 200),
    ("GET /events/export", "", CONSUMERS, 200),
    ("GET /events/refused", "", ANY, 200),
    ("POST /query", "select * from Gps", CONSUMERS, 200),
    ("POST /query", "delete from Last", AUTHORS, 200),
    ("POST /backtests", r#"{"module":"x","epl":""}"#, AUTHORS, 202),
    ("GET /backtests", "", ANY, 200),
    ("GET /backtests/{id}", "", ANY, 404),
    ("DELETE /backtests/{id}", "", ANY, 404),
    ("POST /subscriptions", r#"{"epl":"select * from Gps"}"#, CONSUMERS, 201),
    ("GET /subscriptions", "", ANY, 200),
    ("GET /subscriptions/{id}", "", ANY, 404),
    ("PUT /subscriptions/{id}/filters", FILTERS, CONSUMERS, 404),
    ("GET /subscriptions/{id}/messages", "", ANY, 404),
    ("GET /subscriptions/{id}/stream", "", ANY, 404),
    ("GET /subscriptions/{id}/socket", "", ANY, 404),
    ("GET /subscriptions/{id}/dead", "", ANY, 404),
    ("POST /subscriptions/{id}/ack", r#"{"ids":[1]}"#, ANY, 404),
    ("POST /subscriptions/{id}/retry", "", ANY, 404),
    ("DELETE /subscriptions/{id}", "", ANY, 404),
    ("GET /inbox", "", ANY, 200),
    ("GET /inbox/stream", "", ANY, 200),
    ("POST /inbox/read", r#"{"ids":[1]}"#, ANY, 200),
    ("PUT /connectors/{name}", SOURCE, ADMINS, 200),
    ("POST /connectors/{name}/test", SOURCE, ADMINS, 200),
    ("GET /connectors", "", ADMINS, 200),
    ("GET /connectors/{name}", "", ADMINS, 200),
    ("DELETE /connectors/{name}", "", ADMINS, 204),
    ("PUT /links/{name}", "{}", ADMINS, 200),
    ("GET /links", "", ADMINS, 200),
    ("GET /links/{name}", "", ADMINS, 200),
    ("DELETE /links/{name}", "", ADMINS, 204),
    ("GET /link", "", "link", 101),
    ("GET /segments", "", ADMINS, 200),
    ("DELETE /users/{name}", "", ADMINS, 204),
    ("GET /clock", "", ANY, 200),
    ("POST /clock", r#"{"time":1772438460}"#, ADMINS, 200),
    ("GET /audit", "", ADMINS, 200),
    ("GET /backup", "", ADMINS, 200),
    ("GET /standby", "", "monitor", 200),
    ("GET /standby/log?server=other&term=0&after=0&run=0&synchronous=false", "", ADMINS, 409),
    ("POST /standby/promote", "", ADMINS, 200),
    ("DELETE /standby", "", ADMINS, 200),
];

fn from_root(path: &str) -> String {
    path.strip_prefix("//").map_or_else(|| format!("/api/v1{path}"), |rest| format!("/{rest}"))
}

/// Only the status is read, since some answers never end. Each request offers to become a WebSocket.
fn status(client: &Client, request: &str, body: &str) -> u16 {
    let (method, path) = request.split_once(' ').unwrap();
    let path = from_root(&path.replace("types/{name}", "types/Door").replace("{version}", "1").replace(['{', '}'], ""));
    let (mut stream, mut head) = (TcpStream::connect(&client.url["http://".len()..]).unwrap(), [0; 12]);
    let request = format!(
        "{method} {path} HTTP/1.1\r\nhost: here\r\nauthorization: Bearer {}\r\ncontent-length: {}\r\n\
         connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\nsec-websocket-key: any\r\n\r\n{body}",
        client.token(),
        body.len()
    );
    stream.write_all(request.as_bytes()).and_then(|()| stream.read_exact(&mut head)).unwrap();
    str::from_utf8(&head[9..]).unwrap().parse().unwrap()
}

#[test]
fn the_table_has_every_route() {
    let document = Server::start("").get("//openapi.json").ok();
    let described = document["paths"].as_object().unwrap().iter().flat_map(|(path, operations)| {
        operations.as_object().unwrap().keys().map(|method| (method.to_uppercase(), path.clone()))
    });
    let listed = ROUTES.iter().flat_map(|(request, ..)| request.split('?').next()?.split_once(' '));
    let listed: BTreeSet<_> = listed.map(|(method, path)| (method.to_owned(), from_root(path))).collect();
    let unmatched = &listed ^ &described.collect();
    assert!(unmatched.is_empty(), "{unmatched:?}");
}

/// What a user is refused, the admin then does, so that each role meets the same server.
#[test]
fn each_role_may_do_its_part_only() {
    let mut wrong = Vec::new();
    for role in ANY.split(' ').chain(["admin"]) {
        let server = Server::start(EVENT_CLOCK);
        server.write("inbox/.keep", "");
        server.deploy("types", &format!("{GPS} create window Last#lastevent as Gps"));
        server.deploy("module", "@name('name') select bus from Gps#lastevent");
        server.put("/templates/name", "select * from Gps").ok();
        let user = server.user("user", json!({ "roles": Vec::from_iter((role != "none").then_some(role)) }));
        for &(request, body, roles, usual) in ROUTES {
            let may = role == "admin" || roles.split(' ').any(|allowed| allowed == role);
            let (expected, got) = (if may { usual } else { 403 }, status(&user, request, body));
            wrong.extend((got != expected).then(|| format!("{role}: {request} gives {got}, not {expected}")));
            if !may {
                status(&server, request, body);
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
