//! What the server does for any connector, shown with a folder. `tests/connectors` tries each against its own server.

use super::*;

const FOLDER: &str = "[sources.drop]\nkind = 'folder'\npath = 'in'\ntype = 'Gps'\nevery = '10ms'\nsettle = '10ms'\n";

/// A port of ours, where a sink can wait for ever.
fn sink(silent: &std::net::TcpListener) -> Json {
    let url = format!("mqtt://{}", silent.local_addr().unwrap());
    json!({ "direction": "sink", "kind": "mqtt", "url": url, "topic": "t", "user": "me", "password": "0pen-5esame" })
}

#[track_caller]
fn await_error(server: &Server, name: &str, reason: &str) {
    until(reason, || {
        server.get(&format!("/connectors/{name}")).ok()["health"]["error"].as_str()?.contains(reason).then_some(())
    });
}

#[test]
fn a_source_of_the_settings_waits_for_its_type_has_its_accounts_rights_and_outlives_a_start_without_them() {
    let settings = format!("{FOLDER}account = 'acme'\nread = {{ map = ['bus=Fahrzeug'], decimal = 'comma' }}");
    let mut server = Server::new("", &settings);
    server.write("in/a.csv", "Fahrzeug;carrier;speed\r\na;acme;1,500\r\nb;rival;2\r\nc;acme;fast\r\n");
    server.run();
    await_error(&server, "drop", "there is no user `acme`");
    let acme = server.user("acme", json!({ "roles": ["publisher"], "condition": "carrier = 'acme'" }));
    await_error(&server, "drop", "there is no type `Gps`");
    server.deploy("types", GPS);
    until("the file is read", || (server.get("/connectors/drop").ok()["health"]["refused"] == 2).then_some(()));
    let refused = server.get("/events/refused").ok()["items"].take();
    assert_eq!([each(&refused, "/line"), each(&refused, "/code")], ["3 4", "forbidden unreadable"]);
    assert!(refused[1]["reason"].as_str().unwrap().contains("a.csv: column `speed`"), "{refused}");
    acme.get("/connectors").problem(403, "admin");
    server.delete("/connectors/drop").problem(409, "settings file");

    server.kill();
    server.write("wayside.toml", "");
    server.run();
    await_error(&server, "drop", "no longer in the settings file");
    server.stop();
    server.write("wayside.toml", settings);
    server.write("in/b.csv", "Fahrzeug;carrier;speed\nd;acme;4\n");
    server.run();
    until("the next file is read", || (server.get("/connectors/drop").ok()["health"]["accepted"] == 1).then_some(()));
    assert_eq!(each(&server.query("select speed from Gps"), "/speed"), "1.5 4.0");
    assert!(server.get("//metrics").text.contains("wayside_connector_up{connector=\"drop\"} 1"));
}

#[test]
fn a_sink_keeps_its_queue_and_its_secret_through_edits() {
    let (mut server, (silent, _)) = (Server::start(""), push::receiver());
    server.deploy("rules", &format!("{GPS} @name('all') select bus from Gps"));
    let mut definition = sink(&silent);
    server.put("/connectors/out", &definition).problem(400, "either `statement`");
    definition["statement"] = "al".into();
    server.put("/connectors/out", &definition).problem(404, "did you mean `all`");
    definition["statement"] = "all".into();
    let mut shown = server.put("/connectors/out", &definition).ok()["definition"].take();
    server.publish([gps(0, "a", 1.0)]);

    (shown["statement"], shown["epl"]) = (Json::Null, "select bus, speed from Gps".into());
    let queue =
        format!("/subscriptions/{}", server.put("/connectors/out", &shown).ok()["subscription"].as_str().unwrap());
    server.restart();
    server.publish([gps(0, "b", 2.0)]);
    let waiting = server.get(&format!("{queue}/messages")).ok()["messages"].take();
    assert_eq!([each(&waiting, "/id"), each(&waiting, "/row/speed")], ["1 2", "- 2.0"]);
    assert_eq!(shown["password"], "***");
    until("the sink logs in with its password", || {
        let mut greeting = [0; 500];
        let length = std::io::Read::read(&mut silent.accept().unwrap().0, &mut greeting).ok()?;
        let text = String::from_utf8_lossy(&greeting[..length]).into_owned();
        assert!(!text.contains("***"));
        text.contains("0pen-5esame").then_some(())
    });
    shown["url"] = sink(&push::receiver().0)["url"].take();
    server.put("/connectors/out", &shown).problem(400, "give it in full");
    server.delete(&queue).problem(409, "belongs to the connector `out`");
    server.delete("/connectors/out").ok();
    assert_eq!(server.get("/subscriptions").ok()["items"], json!([]));
    assert!(!server.get("/audit").text.contains("0pen") && !server.log().contains("0pen"));
}

#[test]
fn a_sink_of_the_settings_misses_no_row_of_a_statement_that_comes_later() {
    let (silent, _) = push::receiver();
    let settings = format!(
        "[sinks.out]\nkind = 'mqtt'\nurl = {}\ntopic = 't'\nstatement = 'all'\npassword = '0pen-5esame'\nuser = 'me'",
        sink(&silent)["url"]
    );
    let mut server = Server::with("", &settings);
    await_error(&server, "out", "there is no statement `all`");
    server.deploy("rules", &format!("{GPS} @name('all') select bus from Gps"));
    server.publish([gps(0, "a", 1.0)]);
    server.restart();
    assert_eq!(each(&server.get("/subscriptions").ok()["items"], "/pending"), "1");
    server.stop();
    assert!(!String::from_utf8_lossy(&fs::read(server.path("data/wayside.db")).unwrap()).contains("0pen"));
    assert!(Server::new("", &settings.replace("topic", "topik")).refusal().contains("the connector `out`: "));
}

/// A feed of one alert, which has no time of its own, and one vehicle, which has. The times are seconds after eight.
fn realtime(feed_s: u8, vehicle_s: u8) -> Vec<u8> {
    let field = |tag: u8, body: &[u8]| [&[tag << 3 | 2, body.len() as u8], body].concat();
    let time = |tag: u8, seconds: u8| {
        let number = (0..5)
            .map(move |at| ((EIGHT + i64::from(seconds)) >> (7 * at)) as u8 & 0x7F | if at < 4 { 0x80 } else { 0 });
        [tag << 3].into_iter().chain(number).collect::<Vec<_>>()
    };
    let header = field(1, &[field(1, b"2.0"), time(3, feed_s)].concat());
    [
        header,
        field(2, &[field(1, b"a"), field(5, &[])].concat()),
        field(2, &[field(1, b"v"), field(4, &time(5, vehicle_s))].concat()),
    ]
    .concat()
}

#[test]
fn a_feed_declares_its_types_and_repeats_nothing_after_a_new_header_or_an_error_page() {
    let mut server =
        Server::new("", &format!("{}follow = 'none'\npattern = 'feed'", FOLDER.replace("type = 'Gps'\n", "")));
    server.write("in/other", "");
    server.run();
    let answers = [realtime(0, 0), realtime(30, 0), b"<html><body>Maintenance</body></html>".into(), realtime(60, 60)];
    for (count, answer) in (1..).zip(answers) {
        server.write("next", answer);
        fs::rename(server.path("next"), server.path("in/feed")).unwrap();
        until("it is read", || (server.get("/connectors/drop").ok()["health"]["messages"] == count).then_some(()));
    }
    let times = |name| each(&server.query(&format!("select timestamp from {name}")), "/timestamp");
    assert_eq!([times("ServiceAlert"), times("VehiclePosition")], ["08:00:00Z", "08:00:00Z 08:01:00Z"]);
}

#[test]
fn a_line_that_is_appended_is_read_as_those_before_it_have_shown() {
    let server = Server::with("", FOLDER);
    server.deploy("types", GPS);
    for (count, text) in [(1, "bus;speed\na;1,5\n"), (2, "bus;speed\na;1,5\nb;1,234\n")] {
        server.write("next", text);
        fs::create_dir_all(server.path("in")).and(fs::rename(server.path("next"), server.path("in/a.csv"))).unwrap();
        until("it is read", || (server.get("/connectors/drop").ok()["health"]["accepted"] == count).then_some(()));
    }
    assert_eq!(each(&server.query("select speed from Gps"), "/speed"), "1.5 1.234");
    assert!(
        Server::new("", &format!("{FOLDER}read.timezone = 'Berlin'"))
            .refusal()
            .contains("in `read`: `Berlin` is no time zone")
    );
}
