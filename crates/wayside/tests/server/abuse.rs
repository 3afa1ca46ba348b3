//! What a server meets in years of service: damaged files, a clock that jumps back, and consumers that stall.

use std::io::Write;
use std::net::TcpStream;

use super::*;

const MARK: &str = "a-text-that-is-found-in-the-file";

/// A stopped server, and its database. The mark is in the history, and in the log or the snapshot.
fn stopped() -> (Server, Vec<u8>) {
    let mut server = Server::start(EVENT_CLOCK);
    server.deploy("rules", &format!("{GPS} create window Last#unique(bus) as Gps; insert into Last select * from Gps"));
    server.publish((0..500).map(|at| gps(at, if at == 250 { MARK } else { "other" }, 1.0)));
    server.stop();
    let database = fs::read(server.path("data/wayside.db")).unwrap();
    (server, database)
}

#[test]
fn a_data_file_that_is_cut_short_is_refused() {
    let (server, database) = stopped();
    for length in [50, 4096, database.len() / 2, database.len() - 4096] {
        server.write("data/wayside.db", &database[..length]);
        let refusal = server.refusal();
        assert!(refusal.contains("is damaged") && refusal.contains("restore a backup"), "at {length}: {refusal}");
    }
}

#[test]
fn a_flipped_bit_in_an_event_is_never_taken_for_data() {
    let (mut server, database) = stopped();
    let places = database.windows(MARK.len()).enumerate().filter(|(_, text)| *text == MARK.as_bytes());
    let mut noticed = 0;
    for (at, _) in places {
        let mut damaged = database.clone();
        damaged[at] ^= 2;
        fs::remove_dir_all(server.path("data")).unwrap();
        server.write("data/wayside.db", damaged);
        server.write("log", "");
        server.spawn(server.command());
        let mut said =
            BufReader::new(server.process.as_mut().unwrap().stdout.take().unwrap()).lines().map(Result::unwrap);
        let Some(url) = said.find_map(|line| line.strip_prefix("Listening on ").map(String::from)) else {
            assert_eq!(server.process.take().unwrap().wait().unwrap().code(), Some(2));
            assert!(server.log().contains("restore a backup"), "{}", server.log());
            noticed += 1;
            continue;
        };
        server.admin.url = url;
        for source in ["Last", "Gps"] {
            let answer = server.post("/query", format!("select bus from {source} where bus != 'other'"));
            noticed += usize::from(answer.status == 500);
            assert!(
                answer.text.contains(if answer.status == 500 { "restore a backup" } else { MARK }),
                "{}",
                answer.text
            );
        }
        server.kill();
    }
    assert!(noticed >= 2, "only {noticed} were noticed");
}

/// libfaketime moves the clock of the server's process by what a file says.
#[test]
#[cfg(target_os = "linux")]
fn a_wall_clock_that_jumps_back_takes_no_timer_and_no_message_back() {
    let mut server = Server::new("", "");
    let start = |server: &mut Server| {
        let mut command = server.command();
        command
            .env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1")
            .env("FAKETIME_TIMESTAMP_FILE", server.path("offset"));
        command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        server.spawn(command);
        server.await_listening();
    };
    let jump = |server: &Server, offset: &str| {
        server.write("next", offset);
        fs::rename(server.path("next"), server.path("offset")).unwrap();
    };
    let time = |time: &Json| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let an_hour_ahead = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
    jump(&server, "+2h");
    start(&mut server);
    server.deploy("rules", "create schema Job(id int); @name('due') select j.id as id from pattern [every j=Job -> timer:interval(1 hour)]");
    let (jobs, due) = (server.subscribe("select id from Job"), server.subscribe("due"));
    server.publish([json!({ "@type": "Job", "id": 1 })]);

    jump(&server, "-5d");
    server.publish([json!({ "@type": "Job", "id": 2 })]);
    server.kill();
    start(&mut server);
    server.publish([json!({ "@type": "Job", "id": 3 })]);
    let messages = server.take(&jobs);
    let times: Vec<_> = items(&messages).iter().map(|message| time(&message["time"])).collect();
    assert!(times.len() == 3 && times.is_sorted() && times[0] > an_hour_ahead, "{messages}");
    assert_eq!(server.take(&due), json!([]));

    jump(&server, "+4h");
    server.publish([json!({ "@type": "Job", "id": 4 })]);
    assert_eq!(server.column(&due, "id"), "1 2 3");
}

#[test]
#[cfg(unix)]
fn a_thousand_stalled_consumers_hold_up_nobody_and_lose_nothing() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let server = Server::with(EVENT_CLOCK, "[limits]\nconnections = 1100");
    server.deploy("rules", &format!("{GPS} @name('all') select bus from Gps"));
    let stall = |_| {
        let (queue, address) = (server.subscribe("all"), server.url.trim_start_matches("http://"));
        let mut stream = TcpStream::connect(address).unwrap();
        socket2::SockRef::from(&stream).set_recv_buffer_size(1024).unwrap();
        let token = server.token();
        write!(
            stream,
            "GET /api/v1{queue}/stream HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n\r\n"
        )
        .unwrap();
        let mut status = [0; 12];
        std::io::Read::read_exact(&mut stream, &mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        (queue, stream)
    };
    let (stalled, attentive) = (Vec::from_iter((0..1000).map(stall)), server.subscribe("all"));
    let bus = |at: i64| format!("{at:04000}");
    for at in 0..20 {
        server.publish([gps(at, &bus(at), 1.0)]);
        assert!(server.column(&attentive, "bus") == bus(at));
    }
    server.get("//readyz").ok();
    for (queue, stream) in stalled.into_iter().step_by(100) {
        drop(stream);
        assert!(server.column(&queue, "bus") == Vec::from_iter((0..20).map(bus)).join(" "));
    }
}

/// The kernel ends a server that takes more memory or processor time than these refusals should need.
#[test]
#[cfg(target_os = "linux")]
fn requests_past_the_default_limits_are_refused_under_a_cap() {
    use rustix::process::{Resource, Rlimit, prlimit};
    let mut server = Server::new(EVENT_CLOCK, "");
    let (plain, mut command) = (server.command(), Command::new("sh"));
    command.args(["-c", "ulimit -d 1048576 && exec \"$@\"", "sh"]).arg(plain.get_program()).args(plain.get_args());
    command.current_dir(&server.folder).env("WAYSIDE_ADMIN_TOKEN", server.token());
    server.spawn(command);
    server.await_listening();
    prlimit(Some(server.pid()), Resource::Cpu, Rlimit { current: Some(120), maximum: Some(120) }).unwrap();
    server.deploy("types", GPS);
    server.put("/channels/Reefer", channels::reefer(json!({}))).ok();

    server.post("/events", " ".repeat(17 << 20)).problem(413, "16777216 bytes");
    // A gzip file can have many members, so one mebibyte is packed and then repeated.
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packer.write_all(&[b' '; 1 << 20]).unwrap();
    server.try_call("POST", "/events", packer.finish().unwrap().repeat(4096)).unwrap().problem(413, "256 MiB");
    server.put("/modules/long", format!("select '{}' from Gps", "x".repeat(8 << 20))).problem(400, "1048576 bytes");
    server.post("/query", format!("select {}", "(".repeat(500_000))).problem(400, "100 levels");
    server.put("/users/deep", format!("{{\"other\":{}", "[".repeat(1 << 20))).problem(400, "recursion limit");
    server.get("/events?limit=10001").problem(400, "1 to 10,000");
    let filters = json!({ "channel": "Reefer", "filters": vec!["temp > 1"; 100_000] });
    server.post("/subscriptions", filters).problem(413, "1000 filters");

    server.publish((0..400).map(|at| gps(at, "a", at as f64)));
    server.post("/query", "select a.bus from Gps a, Gps b").problem(413, "`limit`");
    server.get("//readyz").ok();
}
