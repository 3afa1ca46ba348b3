//! Settings, limits, TLS, metrics and the API's description.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

#[test]
fn wrong_settings_are_named() {
    for (settings, said) in [
        ("[limits]\nbodies = 1", "line 2: unknown field `bodies`"),
        ("[retention]\nage = 'a while'", "`a while` is no period"),
        ("[retention]\nsize = 0", "`retention.size` must be more than 0"),
        ("[time]\ntimezone = 'Mars/Olympus'", "`Mars/Olympus` is no time zone"),
        ("[tls]\ncertificate = 'none.pem'\nkey = 'none.key'", "cannot read none.pem"),
        ("rules = 'nowhere'", "cannot read the rules folder nowhere"),
    ] {
        let refusal = Server::new("", settings).refusal();
        assert!(refusal.contains(said), "{refusal}");
    }
}

#[test]
fn limits_on_size_rate_and_subscriptions_give_413_and_429() {
    let server = Server::with("", "[limits]\nbody = '1KiB'\nsubscriptions = 1");
    server.deploy("types", GPS);
    server.post("/events", lines((0..50_000).map(|at| gps(at, "a", 1.0)))).problem(413, "1024 bytes");
    server.post("/events", gps(0, "a", 1.0)).ok();
    server.subscribe("select * from Gps");
    server.post("/subscriptions", json!({ "epl": "select * from Gps" })).problem(429, "can have 1");

    let server = Server::with("", "[limits]\nrequests_per_second = 1");
    let refused = until("the rate is passed", || Some(server.get("/me")).filter(|answer| answer.status != 200));
    assert_eq!(refused.headers["retry-after"], "1");
    refused.problem(429, "1 requests a second");
    until("there is room again", || (server.get("/me").status == 200).then_some(()));
}

#[test]
fn a_connection_past_the_limit_gets_429() {
    let server = Server::with("", "[limits]\nconnections = 2");
    let ask = |path: &str| {
        let (mut stream, mut head) = (TcpStream::connect(&server.url["http://".len()..]).unwrap(), [0; 12]);
        stream
            .write_all(format!("GET {path} HTTP/1.1\r\nhost: here\r\n\r\n").as_bytes())
            .and_then(|()| stream.read_exact(&mut head))
            .unwrap();
        (String::from_utf8_lossy(&head[9..]).into_owned(), stream)
    };
    let [first, second, third] = ["/readyz"; 3].map(ask);
    assert_eq!([&first.0, &second.0, &third.0], ["200", "200", "429"]);
    assert_eq!(ask("/healthz").0, "200");
    drop(first);
    until("its place is free", || (ask("/readyz").0 == "200").then_some(()));
}

#[test]
fn tls_is_served_and_checked() {
    let mut server = Server::new("", "[tls]\ncertificate = 'server.pem'\nkey = 'server.key'");
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    server.write("server.pem", own.cert.pem());
    server.write("server.key", own.signing_key.serialize_pem());
    server.write("other.pem", other.cert.pem());
    server.run();
    assert!(server.url.starts_with("https://"));
    assert!(client::run(&server, &["users", "--ca", "server.pem"], "").contains("admin  admin"));
    assert!(client::run(&server, &["users", "--ca", "other.pem"], "").contains("certificate"));
}

#[test]
fn metrics_tell_of_each_statement_and_queue_and_the_log_can_be_json() {
    let server = Server::start(&format!("{EVENT_CLOCK} --log-json"));
    server.deploy(
        "rules",
        &format!(r#"{GPS} @name('a "b"') select 1 % cast(speed, int) from Gps#keepall where speed < 5"#),
    );
    let queue = &server.subscribe_as(json!({ "statement": "a \"b\"" }))["/subscriptions/".len()..];
    server.publish([gps(0, "a", 1.0), gps(1, "a", 2.0), gps(2, "a", 9.0)]);
    let metrics = server.get("//metrics").text;
    let value = |name: &str| -> f64 {
        let found = metrics.lines().find_map(|line| line.strip_prefix(&format!("wayside_{name} ")));
        found.unwrap_or_else(|| panic!("no {name} in {metrics}")).parse().unwrap()
    };
    let of_statement = |name| value(&format!(r#"statement_{name}{{space="",module="rules",statement="a \"b\""}}"#));
    assert_eq!(["events_in_total", "rows_out_total", "state_rows"].map(of_statement), [3.0, 2.0, 3.0]);
    assert!(
        of_statement("seconds_total") > 0.0
            && value(&format!(r#"queue_age_seconds{{queue="{queue}",user="admin"}}"#)) >= 0.0
    );
    assert_eq!(value(&format!(r#"queue_depth{{queue="{queue}",user="admin"}}"#)), 2.0);
    assert_eq!(serde_json::from_str::<Json>(server.log().lines().next().unwrap()).unwrap()["url"], *server.url);
}

#[test]
fn a_statement_that_passes_a_limit_is_suspended_until_it_is_deployed_again() {
    let mut server = Server::with(EVENT_CLOCK, "[engine]\nstate_rows = 5");
    let rules = format!("{GPS} @name('hoard') select count(*) as n from Gps#keepall having count(*) = 1");
    server.deploy("rules", &rules);
    let queue = server.subscribe("hoard");
    server.publish((0..600).map(|_| gps(0, "a", 1.0)));
    server.restart();
    assert_eq!(each(&server.take(&queue), "/notice/kind"), "- suspended");
    assert_eq!(server.get("/statements/rules/hoard").ok()["inside"]["faults"]["suspended"], true);
    server.deploy("rules", &rules.replace("#keepall", "#length(1)"));
    server.publish([gps(1, "a", 1.0)]);
    assert_eq!(server.column(&queue, "n"), "1");
}

#[test]
fn the_openapi_document_is_whole() {
    let document = Server::start("").without("authorization").get("//openapi.json");
    let (text, mut ids) = (document.text.clone(), std::collections::BTreeSet::new());
    let document = document.ok();
    for reference in text.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(reference).is_some(), "{reference} leads nowhere");
    }
    for (path, operations) in document["paths"].as_object().unwrap() {
        for operation in operations.as_object().unwrap().values() {
            assert!(operation["summary"].is_string() && ids.insert(operation["operationId"].to_string()), "{path}");
            assert!(
                operation["responses"].as_object().unwrap().values().all(|one| one["description"].is_string()),
                "{path}"
            );
            let in_path = operation["parameters"].as_array().into_iter().flatten().filter(|one| one["in"] == "path");
            let declared: Vec<_> = in_path.map(|one| format!("{{{}}}", one["name"].as_str().unwrap())).collect();
            assert_eq!(declared, path.split('/').filter(|part| part.starts_with('{')).collect::<Vec<_>>(), "{path}");
        }
    }
}

/// Two Rust types of one name would share a schema, and a format has a media type of its own.
#[test]
fn answers_are_as_the_openapi_document_says() {
    let server = Server::start(EVENT_CLOCK);
    server.deploy("types", GPS);
    let document = server.get("//openapi.json").ok();
    let check = |method: &str, path: &str, query: &str, body: &str| {
        let answer = server.open(&method.to_uppercase(), &format!("/{path}{query}"), body.as_bytes()).unwrap();
        let media_type = answer.headers()["content-type"].to_str().unwrap().split(';').next().unwrap();
        let schema = &document["paths"][path][method]["responses"]["200"]["content"][media_type]["schema"];
        assert!(answer.status() == 200 && schema.is_object(), "{path}{query} gives {answer:?}");
        if let Some(reference) = schema["$ref"].as_str() {
            let body: Json = serde_json::from_reader(answer.into_body().into_reader()).unwrap();
            for key in document.pointer(&reference[1..]).unwrap()["required"].as_array().into_iter().flatten() {
                assert!(body.get(key.as_str().unwrap()).is_some(), "{path} gives no {key}");
            }
        }
    };
    for (path, operations) in document["paths"].as_object().unwrap() {
        if operations["get"]["responses"]["200"].is_object() && !path.contains('{') {
            check("get", path, "", "");
        }
    }
    for query in ["jsonl", "csv", "xml", "xlsx", "geojson"].map(|format| format!("?format={format}")) {
        check("get", "/api/v1/events/export", &query, "");
        check("post", "/api/v1/query", &query, "select bus from Gps");
    }
    for unit in ["Time", "Period"] {
        assert_eq!(document["components"]["schemas"][unit]["type"], json!(["string", "number"]));
    }
    assert!(document["paths"]["/api/v1/subscriptions/{id}/messages"].to_string().contains(r#""format":"uint32""#));
}
