//! UNICORN's clients as they are: Python's zeep on SOAP, plain HTTP on REST, and a Java JMS client on OpenWire.

use serde_json::{Value as Json, json};

use crate::SECRET;
use crate::activemq::ActiveMq;
use crate::daemon::{free_port, output, program};
use crate::wayside::Wayside;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/connectors/unicorn");
const JARS: &str = "activemq-client geronimo-jms_1.1_spec geronimo-j2ee-management-1.1-spec hawtbuf slf4j-api";

const XSD: &str = r#"<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema"><xs:element name="truck"><xs:complexType><xs:sequence>
  <xs:element name="seen" type="xs:dateTime"/><xs:element name="id" type="xs:string"/><xs:element name="speed" type="xs:int"/>
  <xs:element name="pos"><xs:complexType><xs:sequence><xs:element name="lat" type="xs:double"/></xs:sequence></xs:complexType></xs:element>
</xs:sequence></xs:complexType></xs:element></xs:schema>"#;

fn truck(type_name: &str, id: &str, speed: u8) -> String {
    format!(
        r#"<truck xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="{type_name}.xsd">
        <seen>2015-03-02T10:15:00+01:00</seen><id>{id}</id><speed>{speed}</speed><pos><lat>52.39</lat></pos></truck>"#
    )
}

fn query(type_name: &str) -> String {
    format!("select id, pos.lat, seen from {type_name}.win:time(1 hour) where speed > 80")
}

/// Sends a document to the inbound queue, and gives the ids of the next two matches.
fn consume(broker: &ActiveMq, document: &str, queue: &str) -> Vec<Json> {
    let classes = tempfile::tempdir().unwrap();
    let jars = JARS.split(' ').map(|name| format!("/usr/share/java/{name}.jar:")).collect::<String>()
        + classes.path().to_str().unwrap();
    let source = format!("{HERE}/Consumer.java");
    output(
        program("javac").args(["-Xlint:all,-path", "-Werror", "-cp", &jars, &source, "-d"]).arg(classes.path()),
        b"",
    )
    .unwrap();
    let url = format!("tcp://127.0.0.1:{}", broker.openwire_port);
    let arguments =
        ["-XX:TieredStopAtLevel=1", "-cp", &jars, "Consumer", &url, "me", SECRET, "events", document, "2", queue];
    let printed = output(program("java").args(arguments), b"").unwrap();
    let check = |mut row: Json| {
        let id = row.as_object_mut().unwrap().remove("id").unwrap();
        assert_eq!(row, json!({ "pos": { "lat": 52.39 }, "seen": "2015-03-02T10:15:00.000+0100" }));
        id
    };
    printed.lines().map(|line| check(serde_json::from_str(line).unwrap())).collect()
}

#[test]
fn stock_clients_register_import_and_consume_through_soap_and_rest() {
    let (broker, mut wayside, port) = (ActiveMq::new(), Wayside::start(), free_port());
    wayside.ok("DELETE", "/modules/m", "");
    wayside.kill();
    let settings = format!(
        "time.timezone = 'Europe/Berlin'\n[unicorn]\nlisten = '127.0.0.1:{port}'\nimport_queue = 'events'\n\
         broker = {{ url = {}, user = 'me', password = '{SECRET}' }}",
        broker.settings(json!({}))["url"]
    );
    wayside.run(&settings);
    let base = format!("http://127.0.0.1:{port}/Unicorn");

    let mut zeep = program("/usr/bin/python3");
    zeep.env("NO_PROXY", "*").args([
        &format!("{HERE}/client.py"),
        &format!("{base}/services/EventProcessingPlatformWebservice?wsdl"),
        XSD,
    ]);
    let uuid =
        output(zeep.args([query("Truck"), truck("Truck", "slow", 50), truck("Truck", "soap", 90)]), b"").unwrap();
    assert_eq!(consume(&broker, &truck("Truck", "jms", 95), uuid.trim()), ["soap", "jms"]);

    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let post = |path, body: String| {
        agent.post(format!("{base}/webapi/REST{path}")).send(body).unwrap().body_mut().read_to_string().unwrap()
    };
    post("/EventType", json!({ "xsd": XSD, "schemaName": "Van", "timestampName": "seen" }).to_string());
    let uuid = post(
        "/EventQuery/Queue",
        json!({ "title": "Fast", "queryString": query("Van"), "email": "a@example.org" }).to_string(),
    );
    wayside.kill();
    wayside.run(&settings);
    broker.send("destination:/queue/events", &[b"<no event".into()]);
    [truck("Van", "slow", 50), truck("Van", "rest", 90)].into_iter().for_each(|document| _ = post("/Event", document));
    assert_eq!(consume(&broker, &truck("Van", "jms", 95), &uuid), ["rest", "jms"]);
    assert!(wayside.refused().contains("no event"), "{}", wayside.refused());
}
