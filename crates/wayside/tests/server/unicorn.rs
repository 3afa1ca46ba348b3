//! UNICORN's interface, without a broker. The tests of the connectors use it with a stock SOAP client and ActiveMQ.

use super::push::{next_call, receiver};
use super::*;

const TRUCK: &str = r#"<?xml version="1.0" encoding="ISO-8859-1"?>
<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema"><xs:element name="truck"><xs:complexType><xs:sequence>
  <xs:element name="seen" type="xs:date"/>
  <xs:element name="truck-id" type="xs:string"/>
  <xs:element name="load" type="xs:decimal"/>
  <xs:element name="stop" type="xs:integer" maxOccurs="unbounded"/>
  <xs:element name="full" type="xs:boolean"/>
  <xs:element name="pos"><xs:complexType><xs:sequence>
    <xs:element name="lat" type="xs:double"/><xs:element name="lon" type="xs:double"/>
  </xs:sequence></xs:complexType></xs:element>
</xs:sequence></xs:complexType></xs:element></xs:schema>"#;

const ALARM: &str = r#"<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema"><xs:element name="a"><xs:complexType><xs:sequence>
  <xs:element name="truckid" type="xs:string"/><xs:element name="load" type="xs:long"/><xs:element name="lat" type="xs:string"/>
  <xs:element name="due" type="xs:dateTime"/><xs:element name="seen" type="xs:dateTime"/><xs:element name="note" type="xs:string"/>
</xs:sequence></xs:complexType></xs:element></xs:schema>"#;

const OPTIONS: &str = "--unicorn 127.0.0.1:0 --timezone Europe/Berlin --allow-webhook 127.0.0.1";

/// A client that does not log in.
struct Unicorn(Client);

fn truck(id: &str, more: &str) -> String {
    format!(
        r#"<t xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="a/b/Truck.xsd">
        <seen>2015-03-02T10:15:00</seen><truck-id>{id}</truck-id><pos><lat>52.39</lat><lon>13.06</lon></pos>{more}</t>"#
    )
}

impl Unicorn {
    fn of(server: &Server) -> Unicorn {
        let url = server.printed.lines().find_map(|line| line.strip_prefix("UNICORN's interface is at ")).unwrap();
        Unicorn(Client { url: url.into(), ..server.without("authorization") })
    }

    fn start(settings: &str) -> (Server, Unicorn) {
        let server = Server::with(OPTIONS, settings);
        let unicorn = Unicorn::of(&server);
        unicorn.soap("registerEventType", &[TRUCK, "Truck", "seen"]).unwrap();
        (server, unicorn)
    }

    fn rest(&self, method: &str, path: &str, body: impl ToString) -> (u16, String) {
        let answer = self.0.try_call(method, &format!("//webapi/REST{path}"), body.to_string()).unwrap();
        (answer.status, answer.text)
    }

    /// The results with spaces between them, or the fault. The arguments count by their places.
    fn soap(&self, operation: &str, arguments: &[&str]) -> Result<String, String> {
        let arguments: String = arguments.iter().map(|text| format!("<h:arg><![CDATA[{text}]]></h:arg>")).collect();
        let body = format!(
            r#"<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/" xmlns:h="http://hpi.de"><e:Header/>
            <e:Body><h:{operation}>{arguments}</h:{operation}></e:Body></e:Envelope>"#
        );
        let path = "//services/EventProcessingPlatformWebservice.EventProcessingPlatformWebserviceHttpSoap11Endpoint/";
        let Answer { status, text, .. } = self.0.post(path, body);
        let within = |tag: &str| {
            let start = format!("<{tag}>");
            let parts = text.split(&start).skip(1).map(|part| part.split('<').next().unwrap().to_owned());
            parts.collect::<Vec<_>>().join(" ").replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"")
        };
        assert_eq!(text.contains(&format!("<ns:{operation}Response")), status == 200, "{text}");
        if status == 200 { Ok(within("ns:return")) } else { Err(within("faultstring")) }
    }

    #[track_caller]
    fn says(&self, operation: &str, arguments: &[&str], expected: &str) {
        assert_eq!(self.soap(operation, arguments).unwrap(), expected);
    }

    #[track_caller]
    fn faults(&self, operation: &str, arguments: &[&str], expected: &str) {
        let fault = self.soap(operation, arguments).unwrap_err();
        assert!(fault.contains(expected), "{fault}");
    }
}

#[test]
fn it_is_off_unless_it_is_given_an_address_and_keeps_pages_out() {
    let server = Server::start("");
    assert_eq!(server.printed, "");
    assert_eq!(server.post("//Unicorn/webapi/REST/Event", truck("a", "")).status, 404);

    let (server, unicorn) =
        Unicorn::start("[unicorn]\nprefix = 'GetAggregationService/'\norigins = ['https://tms.example']");
    assert!(unicorn.0.url.ends_with("/GetAggregationService"));
    assert_eq!(server.get("/types/Truck").ok()["advertised_by"], "unicorn");
    let from = |origin| unicorn.0.header("origin", origin).post("//webapi/REST/Event", truck("a", ""));
    assert_eq!(from("https://other.example").status, 400);
    assert_eq!(from("https://tms.example").headers["access-control-allow-origin"], "https://tms.example");
    assert_eq!(server.query("select count(*) as n from TruckWindow"), json!([{ "n": 1 }]));
    server.put("/users/unicorn", json!({ "roles": ["consumer"] })).ok();
    unicorn.faults("importEvents", &[&truck("a", "")], "needs the role `publisher`");
}

#[test]
fn a_type_is_registered_by_unicorns_rules_and_survives_a_crash() {
    let (mut server, unicorn) = Unicorn::start("");
    unicorn.says("registerEventType", &[ALARM, " An  alarm-1 ", ""], "");
    server.restart();
    let unicorn = Unicorn::of(&server);
    unicorn.says("getAllEventTypes", &[], "An_alarm-1 Truck");
    unicorn.says("getAttributeNames", &["Truck"], "truckid load stop full pos.lat pos.lon seen");
    unicorn.says("getAttributeNames", &["An alarm-1"], "truckid load lat due seen note ImportTime");
    unicorn.says("getEventTypeXSD", &["Truck"], TRUCK);
    assert_eq!(unicorn.rest("GET", "/EventType/Truck", ""), (200, TRUCK.into()));
    let types = each(&server.get("/types/Truck").ok()["attributes"], "/type");
    assert_eq!(types, "timestamp string double long string Truck_pos int[]");

    unicorn.faults("registerEventType", &[ALARM, "Truck", ""], "there is a type `Truck` already");
    server.deploy("depots", "@public create table Depot(id string primary key)");
    unicorn.faults("registerEventType", &[ALARM, "Depot", ""], "a module or a pack declares `Depot`");
    unicorn.faults("registerEventType", &["<xs:schema", "Other", ""], "the XSD is not well-formed XML");
    unicorn.faults("registerEventType", &[&"<a>".repeat(100_000), "Other", ""], "nest deeper than the limit");
    let endless = r#"<schema><element name="a"><complexType><sequence><element ref="a"/></sequence></complexType></element></schema>"#;
    unicorn.faults("registerEventType", &[endless, "Other", ""], "within themselves");
    unicorn.faults("getAttributeNames", &["Other"], "there is no type `Other`");
    unicorn.faults("registerEventCorrelationRule", &[], "not correlated");
    unicorn.faults("storeRoute", &[], "there is no operation `storeRoute`");
    assert_eq!(unicorn.rest("GET", "/EventType/Other", "").0, 400);
    assert_eq!(unicorn.rest("POST", "/EventType", "{").0, 400);
}

#[test]
fn events_are_read_as_unicorn_reads_them_but_a_bad_date_is_refused() {
    let repeated =
        "<stop>4</stop><stop>5</stop><truck-id>b</truck-id><load>2.5</load><full>true</full><other>?</other>";
    for (setting, ids, stops) in
        [("first", "a", "4"), ("last", "b", "5"), ("concat", "a,b a,b", "4 5"), ("cross", "a a b b", "4 5 4 5")]
    {
        let (server, unicorn) = Unicorn::start(&format!("[unicorn]\nrepeated = '{setting}'"));
        assert!(unicorn.rest("POST", "/Event", truck("a", repeated)).1.parse::<i32>().unwrap() > 0);
        let rows = server.query("select w.* from TruckWindow w where load = 2.5 and `full` = 'true'");
        assert_eq!((&*each(&rows, "/truckid"), &*each(&rows, "/stop")), (ids, stops));
        assert_eq!(rows[0]["seen"], "2015-03-02T09:15:00Z");
    }
    let (server, unicorn) = Unicorn::start("");
    unicorn.says("registerEventType", &[&TRUCK.replace("truck-id", "env:id"), "Prefixed", ""], "");
    let prefixed = truck("a", "<env:id xmlns:env='urn:e'>fused</env:id>").replace("Truck.xsd", "Prefixed.xsd");
    unicorn.says("importEvents", &[&prefixed], "");
    assert_eq!(server.query("select envid from PrefixedWindow"), json!([{ "envid": "fused" }]));
    unicorn.faults("importEvents", &[&truck("a", "<stop>many</stop>")], "`stop` is `many`, which is no long");
    unicorn.faults("importEvents", &[&truck("a", "").replace("2015-03-02T", "at ")], "which is no timestamp");
    unicorn.faults("importEvents", &[&truck("a", "").replace("seen>", "heard>")], "the event has no `seen`");
    unicorn.faults("importEvents", &[&truck("a", "").replace("Truck.xsd", "Bus.xsd")], "there is no type `Bus`");
    unicorn.faults("importEvents", &["<truck/>"], "noNamespaceSchemaLocation");
    assert_eq!(server.query("select count(*) as n from TruckWindow"), json!([{ "n": 0 }]));
}

#[test]
fn a_webhook_gets_every_row_in_unicorns_shape_and_again_after_a_failure() {
    let ((_server, unicorn), (receiver, port)) = (Unicorn::start("[webhooks]\nfirst_retry = '5ms'"), receiver());
    let query =
        "select irstream truckid, pos.lat, pos.lon, seen, load from Truck.win:length_batch(2) WHERE { ?a ?b ?c }";
    let asked = json!({ "queryString": query, "notificationPath": format!("http://127.0.0.1:{port}/hook") });
    let (_, id) = unicorn.rest("POST", "/EventQuery/REST", asked);
    assert!(query.starts_with(&unicorn.rest("GET", &format!("/EventQuery/{id}"), "").1));
    ["T7", "T8", "T9", "Tü"].iter().for_each(|id| unicorn.says("importEvents", &[&truck(id, "")], ""));
    for (id, status) in [("T7", "503 Busy"), ("T7", "200 OK"), ("T8", "200 OK"), ("T9", "200 OK"), ("Tü", "200 OK")] {
        let call = next_call(&receiver);
        let row =
            json!({ "truckid": id, "pos": { "lat": 52.39, "lon": 13.06 }, "seen": "2015-03-02T10:15:00.000+0100" });
        assert_eq!(call.reply(status), row);
    }
    assert_eq!(unicorn.rest("DELETE", &format!("/EventQuery/Queue/{id}"), ""), (200, String::new()));
    assert_eq!(unicorn.rest("DELETE", &format!("/EventQuery/REST/{id}"), "").0, 400);
    let (status, text) = unicorn.rest("POST", "/EventQuery/Queue", json!({ "queryString": "select * form Truck" }));
    assert_eq!((status, &*text), (400, "line 1, column 10: unexpected `form`; did you mean `from`?"));
}

#[test]
fn without_a_broker_the_uuid_is_an_ordinary_subscription() {
    let (server, unicorn) = Unicorn::start("");
    let register = |email| unicorn.soap("registerQueryForQueue", &["t", "select truckid from Truck", email]).unwrap();
    let ids = ["a@example.org", "A@example.org", "b@example.org"].map(register);
    unicorn.says("importEvents", &[&truck("T7", "")], "");
    let reader = server.bearer(server.post("/tokens", json!({ "user": "unicorn" })).ok()["token"].as_str().unwrap());
    assert_eq!(reader.column(&format!("/subscriptions/{}", ids[2]), "truckid"), "T7");
    let own = reader.subscribe("select * from Truck");
    unicorn.says("unregisterQuery", &[own.rsplit('/').next().unwrap()], "false");
    unicorn.says("unregisterQueriesFromQueue", &["a@example.org"], "2");
    unicorn.says("unregisterQueriesFromQueue", &["c@example.org"], "0");
    unicorn.says("unregisterQuery", &[&ids[0]], "false");
    unicorn.says("unregisterQueryFromQueue", &[&ids[2]], "true");
}

#[test]
fn a_rule_fills_its_target_by_name_and_goes_with_its_type() {
    let (server, unicorn) = Unicorn::start("");
    unicorn.says("registerEventType", &[ALARM, "Alarm", "seen"], "");
    let register = |name, target, epl| unicorn.soap("registerEventAggregationRule", &[name, target, epl]).unwrap();
    let rule = "select (truckid) as truckid, load, pos.lat as lat, pos.lon, 42065.5 as due, seen from Truck.win:length_batch(3) // heavy";
    assert_eq!(register("heavy", "Alarm", rule), "Registration of event aggregation rule was successful.");
    let failed = "Registration of event aggregation rule failed";
    assert_eq!(register("heavy", "Alarm", rule), format!("{failed} - `Alarm` has a rule `heavy` already"));
    assert_eq!(register("r", "Siren", rule), format!("{failed} - there is no event type `Siren`"));
    assert!(register("", "Alarm", rule).starts_with(&format!("{failed} - ")));
    assert!(register("r", "Alarm", "select speed from Truck").starts_with(&format!("{failed}. line 1, column 8")));

    ["a", "a", "b"].iter().for_each(|id| unicorn.says("importEvents", &[&truck(id, "<load>2.9</load>")], ""));
    let alarm = |id| json!({ "truckid": id, "load": 2, "lat": "52.39", "due": "2015-03-02T12:00:00Z", "seen": "2015-03-02T09:15:00Z", "note": null, "ProcessInstances": [] });
    assert_eq!(server.query("select * from AlarmWindow"), json!([alarm("a"), alarm("b")]));
    unicorn.says("unregisterEventAggregationRule", &["heavy", "Alarm"], "true");
    unicorn.says("unregisterEventAggregationRule", &["heavy", "Alarm"], "false");

    assert!(register("pairs", "Alarm", "select * from pattern [a=Truck -> b=Truck]").ends_with("successful."));
    ["c", "d"].iter().for_each(|id| unicorn.says("importEvents", &[&truck(id, "")], ""));
    assert_eq!(each(&server.query("select truckid from AlarmWindow"), "/truckid"), "a b c d");
    unicorn.says("getAllEventTypes", &[], "Alarm Truck");

    let query = unicorn.soap("registerQueryForQueue", &["t", "select * from Truck", ""]).unwrap();
    server.deploy("ours", "select * from Truck");
    unicorn.faults("unregisterEventType", &["Truck"], "`Truck` is used by `ours`");
    assert_eq!(unicorn.rest("GET", &format!("/EventQuery/{query}"), "").0, 200);
    server.delete("/modules/ours").ok();
    unicorn.says("unregisterEventType", &["Truck"], "true");
    unicorn.says("unregisterEventType", &["Truck"], "false");
    unicorn.says("unregisterEventAggregationRule", &["pairs", "Alarm"], "false");
    unicorn.says("unregisterQuery", &[&query], "false");
    unicorn.says("registerEventType", &[TRUCK, "Truck", "seen"], "");
    assert_eq!(server.query("select * from TruckWindow"), json!([]));
}

#[test]
fn a_function_finds_the_events_that_were_stored_before_its_query_and_after() {
    let (mut server, unicorn) = Unicorn::start("");
    unicorn.says("registerEventType", &[ALARM, "Alarm", ""], "");
    unicorn.says("importEvents", &[&truck("a", "<load>1.5</load>")], "");
    let query = "select doubleValueFromEvent('Truck', 'load', {'truckid', truckid}) as load from Alarm";
    let queue = format!("/subscriptions/{}", unicorn.soap("registerQueryForQueue", &["t", query, ""]).unwrap());
    unicorn.says("importEvents", &[&truck("b", "<load>2.5</load>")], "");
    server.restart();
    server.publish(["a", "b", "c"].map(|id| json!({ "@type": "Alarm", "truckid": id })));
    let reader = server.bearer(server.post("/tokens", json!({ "user": "unicorn" })).ok()["token"].as_str().unwrap());
    assert_eq!(reader.column(&queue, "load"), "1.5 2.5 null");
    Unicorn::of(&server).says("unregisterEventType", &["Truck"], "true");
    assert_eq!(each(&server.get("/types").ok()["items"], "/name"), "Alarm");
}
