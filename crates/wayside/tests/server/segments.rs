//! Devices on multicast and on CAN, and the server as their gateway.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};

use wayside_frame::{Can, CanFrame, Datagram, PayloadReader, PayloadWriter, Subject, Watch};

use super::*;

const DOOR: Subject = Subject::of("Door");

fn door(segment: &str, qualities: Json) -> Json {
    let mut all = json!({ "persistent": false });
    all.as_object_mut().unwrap().extend(qualities.as_object().unwrap().clone());
    json!({ "segment": segment, "attributes": [{ "name": "id", "type": "short" }, { "name": "open", "type": "boolean" }], "qualities": all })
}

fn payload(id: i16, buffer: &mut [u8]) -> &[u8] {
    PayloadWriter::new(buffer).put(id).and_then(|out| out.put(true)).unwrap().finish()
}

/// Takes messages until there have been so many.
#[track_caller]
fn await_rows(server: &Server, queue: &str, count: usize) -> Json {
    let mut all = Vec::new();
    until("the events have come", || {
        all.extend(items(&server.take(queue)).iter().map(|message| message["row"].clone()));
        (all.len() >= count).then(|| all.clone().into())
    })
}

/// Runs this test again in a network namespace of its own, so that no datagram can leave. It is true in there.
#[cfg(target_os = "linux")]
fn is_in_own_network() -> bool {
    let network = fs::read_link("/proc/self/ns/net").unwrap();
    if std::env::var_os("WAYSIDE_OUTER_NETWORK").is_some_and(|outer| outer != network) {
        return true;
    }
    let mut command = Command::new("unshare");
    let script = "PATH=$PATH:/usr/sbin; ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo && exec \"$0\" --exact \"$1\"";
    command.args(["--map-root-user", "--net", "sh", "-c", script]).arg(std::env::current_exe().unwrap());
    let output =
        command.arg(std::thread::current().name().unwrap()).env("WAYSIDE_OUTER_NETWORK", network).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
    false
}

#[cfg(target_os = "linux")]
fn listener(group: SocketAddrV4) -> UdpSocket {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None).unwrap();
    socket.set_reuse_address(true).and(socket.bind(&group.into())).unwrap();
    socket.join_multicast_v4(group.ip(), &Ipv4Addr::LOCALHOST).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    socket.into()
}

#[test]
#[cfg(target_os = "linux")]
fn multicast_goes_on_while_the_server_is_down_and_a_silent_publisher_is_noticed() {
    if !is_in_own_network() {
        return;
    }
    let mut server = Server::with(EVENT_CLOCK, "[segments.yard]\ninterface = '127.0.0.1'");
    server.advance(0);
    server.put("/channels/Other", door("yard", json!({}))).ok();
    let binding =
        server.put("/channels/Door", door("yard", json!({ "period": "10s", "omissions": 1 }))).ok()["binding"].take();
    let (queue, handler) = (server.subscribe("select * from Door"), server.subscribe("select * from ChannelException"));

    let (device, mut bytes) = (UdpSocket::bind("127.0.0.1:0").unwrap(), [0; 64]);
    device.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    let mut ask = || {
        device.send_to(Datagram::Ask { subject: DOOR }.write(&mut bytes).unwrap(), "239.255.87.0:8471").unwrap();
        let length = device.recv(&mut bytes).ok()?;
        if let Ok(Datagram::Bound { subject: DOOR, group }) = Datagram::read(&bytes[..length]) {
            Some(group)
        } else {
            None
        }
    };
    let group = until("the server answers", &mut ask);
    assert_eq!(
        (binding["group"].as_str().unwrap(), group.to_string()),
        ("239.255.87.3:8471", "239.255.87.3:8471".into())
    );
    let display = listener(group);
    let publish = |sequence, id| {
        let (mut values, mut bytes) = ([0; 8], [0; 64]);
        let datagram = Datagram::Event { subject: DOOR, node: 7, sequence, payload: payload(id, &mut values) };
        device.send_to(datagram.write(&mut bytes).unwrap(), group).unwrap();
    };
    let displayed = || {
        let mut bytes = [0; 64];
        let length = display.recv(&mut bytes).unwrap();
        let Ok(Datagram::Event { node, payload, .. }) = Datagram::read(&bytes[..length]) else { panic!("no event") };
        (node, PayloadReader::new(payload).get::<i16>().unwrap())
    };

    // In, with a frame doubled and two lost; and out, without an echo.
    [(0, 1), (0, 1), (3, 4)].into_iter().for_each(|(sequence, id)| publish(sequence, id));
    let rows = await_rows(&server, &queue, 2);
    assert_eq!([each(&rows, "/id"), each(&rows, "/header/source"), each(&rows, "/open")], ["1 4", "7 7", "true true"]);
    server.publish([json!({ "@type": "Door", "id": -5, "header": { "source": "7" } })]);
    assert_eq!([(); 4].map(|()| displayed()), [(7, 1), (7, 1), (7, 4), (0, -5)]);

    server.kill();
    let mut watch = Watch::new(10_000, 1);
    for sequence in 4..7 {
        publish(sequence, sequence.into());
        assert_eq!(displayed(), (7, sequence.into()));
        watch.heard(u64::from(sequence) * 10_000);
    }
    assert_eq!([84_999, 85_000].map(|now_ms| watch.has_missed(now_ms)), [false, true]);

    server.run();
    assert_eq!(until("the server answers", &mut ask), group);
    server.advance(25);
    let raised = await_rows(&server, &handler, 2);
    assert_eq!(
        [each(&raised, "/kind"), each(&raised, "/source"), each(&raised, "/times")],
        ["omission period", "7 7", "2 1"]
    );
    assert_eq!(server.column(&queue, "id"), "-5");
}

#[test]
fn the_gateway_reads_and_writes_candump_logs_and_reads_no_line_twice() {
    let mut server = Server::new("", "[segments.bus]\ncandump_in = 'in.log'\ncandump_out = 'out.log'\nnode = 1");
    server.write("in.log", "");
    server.run();
    assert_eq!(
        server.put("/channels/Door", door("bus", json!({ "order": "priority" }))).ok()["binding"]["short_subject"],
        2
    );
    let (queue, handler) = (
        server.subscribe("select id, header.priority as priority, header.source as source from Door"),
        server.subscribe("select kind from ChannelException"),
    );
    let log = server.path("in.log");
    let append = |text: String| File::options().append(true).open(&log).unwrap().write_all(text.as_bytes()).unwrap();
    let line = |frame: CanFrame| format!("({EIGHT}.250000) can0 {frame}\r\n");
    let event = |sequence, payload: &[u8]| {
        line(Can::Event { priority: 200, node: 9, short: 2, sequence, payload }.write().unwrap())
    };

    append([line(Can::Ask { node: 9, subject: DOOR }.write().unwrap()), event(0, payload(1, &mut [0; 8]))].concat());
    append(format!("({EIGHT}.3) can0 123#DEADBEEF\nnot a frame\n{}", event(1, &[5])));
    let half = event(3, payload(2, &mut [0; 8]));
    append(half[..30].into());
    assert_eq!(await_rows(&server, &queue, 1), json!([{ "id": 1, "priority": 200, "source": "9" }]));
    assert_eq!(each(&await_rows(&server, &handler, 1), "/kind"), "unfit");
    server.restart();
    append(half[30..].into());
    assert_eq!(each(&await_rows(&server, &queue, 1), "/id"), "2");
    assert_eq!(
        server.query("select `@time` as at from Door"),
        json!([{ "at": "2026-03-02T08:00:00.250Z" }, { "at": "2026-03-02T08:00:00.250Z" }])
    );

    server.publish([json!({ "@type": "Door", "id": 258, "open": true, "header": { "priority": 254 } })]);
    let written = until("both frames are written", || {
        fs::read_to_string(server.path("out.log")).ok().filter(|log| log.lines().count() == 2)
    });
    let frames: Vec<CanFrame> = written.lines().map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect();
    assert_eq!(Can::read(&frames[0]), Ok(Can::Bound { node: 1, tail: Can::tail(DOOR), short: 2 }));
    assert_eq!(frames[1].to_string(), "00204002#00020101");
}

#[test]
fn a_segment_whose_log_is_missing_is_failing_and_never_connected() {
    let server = Server::with("", "[segments.bus]\ncandump_in = 'in.log'");
    server.put("/channels/Door", door("bus", json!({}))).ok();
    until("it has failed", || {
        server.get("/segments").ok()["items"][0]["health"]["error"]
            .as_str()
            .filter(|why| why.contains("in.log"))
            .map(drop)
    });
    assert!(!server.log().contains("connected"), "{}", server.log());
}

#[test]
fn what_a_segment_cannot_give_is_refused_with_the_reason() {
    let server = Server::with("", "zone = 'bus-1'\n[segments.bus]\ncandump_out = 'out.log'");
    let changed = |key: &str, value: Json| {
        let mut definition = door("bus", json!({}));
        definition[key] = value;
        definition
    };
    for (definition, reason) in [
        (door("bus", json!({ "persistent": true })), "cannot keep events"),
        (door("bus", json!({ "order": "deadline" })), "cannot give an `order` by deadline"),
        (door("bus", json!({ "max_length": 5 })), "cannot give a `max_length`"),
        (door("bus", json!({ "max_latency": "1s" })), "cannot watch a `max_latency`"),
        (door("bus", json!({ "zone": "depot" })), "cannot keep events in their zone"),
        (changed("kind", "queue".into()), "cannot make consumers compete"),
        (
            changed("attributes", json!([{ "name": "at", "type": "double" }])),
            "attributes of 8 bytes, since a frame has room for 7",
        ),
        (changed("attributes", json!([{ "name": "all", "type": "int[]" }])), "cannot carry `all`"),
    ] {
        server.put("/channels/Door", definition).problem(422, reason);
    }
    server.put("/channels/Door", door("yard", json!({}))).problem(400, "no segment `yard`, but: `bus`");
    // The server refuses this file before it opens any socket.
    let settings = "[segments.yard]\ninterface = '127.0.0.1'\n[channels.Door]\nsegment = 'yard'\nqualities = { persistent = false, order = 'priority' }";
    assert!(Server::new("", settings).refusal().contains("multicast knows none"));

    let short = |name: &str| {
        server.put(&format!("/channels/{name}"), door("bus", json!({}))).ok()["binding"]["short_subject"].take()
    };
    assert_eq!([short("A"), short("B")], [2, 3]);
    server.delete("/channels/A").ok();
    assert_eq!([short("C"), short("A")], [4, 2]);
}
