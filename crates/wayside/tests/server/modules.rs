//! Modules, templates and types.

use super::*;

const COUNT: &str = "@name('fast') select count(*) as n from Gps#time(1 min) where speed > 80";

#[test]
fn an_edit_keeps_state_and_a_dry_run_only_tells() {
    let server = Server::start(EVENT_CLOCK);
    server.deploy("types", GPS);
    assert_eq!(each(&server.deploy("rules", COUNT)["statements"], "/outcome"), "added");
    let queue = server.subscribe("fast");
    server.publish([gps(0, "a", 70.0)]);

    let told = server.put("/modules/rules?dry_run=true", "@name('fast') select * from Gps#unique(bus)").ok();
    assert_eq!(
        (each(&told["statements"], "/outcome"), &told["statements"][0]["subscribers"]),
        ("starts_empty".into(), &json!(1))
    );
    assert_eq!(each(&server.put("/modules/new?dry_run=true", COUNT).ok()["statements"], "/outcome"), "added");
    assert_eq!(each(&server.get("/modules").ok()["items"], "/version"), "1 1");

    let done = server.deploy("rules", &COUNT.replace("80", "60"));
    assert_eq!((each(&done["statements"], "/outcome"), &done["version"]), ("kept".into(), &json!(2)));
    server.publish([gps(1, "a", 65.0)]);
    assert_eq!(server.column(&queue, "n"), "2");
    assert_eq!(server.get("/statements/rules/fast/rows").ok()["rows"], json!([{ "n": 2 }]));
    assert_eq!(server.deploy("rules", &COUNT.replace("80", "60"))["changed"], false);
}

#[test]
fn a_mistake_has_its_place_and_changes_nothing() {
    let server = Server::start("");
    server.deploy("rules", &format!("{GPS}\n{COUNT}"));
    let problem =
        server.put("/modules/rules", format!("{GPS}\nselect 'é', sped from Gps")).problem(400, "did you mean `speed`");
    assert_eq!(
        (&problem["code"], &problem["span"]),
        (&json!("unknown-property"), &json!({ "start": 74, "end": 78, "line": 2, "column": 13 }))
    );
    assert_eq!(server.get("/modules/rules").ok()["version"], 1);
    server
        .put("/modules/rules", "// a file that has lost its line breaks select * from Gps")
        .problem(400, "no statement");
    server.put("/modules/rules", json!({ "epl": GPS })).problem(400, "not JSON");
    server.put("/modules/a:b", GPS).problem(400, "the name of a module");
    server.put("/modules/rules?dryrun=true", GPS).problem(400, "unknown field `dryrun`");
    server.put("/modules/rules?base_version=7", GPS).problem(409, "is at version 1");
    server.post("/modules/rules", "").problem(405, "does not take POST");
    server.get("/module").problem(404, "no such route");
}

#[test]
fn versions_have_authors_and_can_be_compared_and_brought_back() {
    let mut server = Server::start("");
    server.deploy("types", GPS);
    server.deploy("rules", COUNT);
    server
        .user("ada", json!({ "roles": ["author"] }))
        .put("/modules/rules?comment=lower", COUNT.replace("80", "60"))
        .ok();
    server.restart();
    let versions = server.get("/modules/rules/versions").ok();
    assert_eq!(
        (each(&versions["items"], "/author"), each(&versions["items"], "/comment")),
        ("ada admin".into(), "lower null".into())
    );
    let diff = server.get("/modules/rules/diff").ok()["diff"].take();
    assert_eq!(diff, format!("--- rules 1\n+++ rules 2\n@@ -1 +1 @@\n-{COUNT}\n+{}\n", COUNT.replace("80", "60")));

    server.delete("/modules/rules").ok();
    assert_eq!(server.post("/modules/rules/rollback", json!({ "version": 1 })).ok()["version"], 3);
    assert_eq!(server.get("/modules/rules").ok()["epl"], COUNT);
    let page = server.get("/modules/rules/versions?limit=2").ok();
    let rest = server.get(&format!("/modules/rules/versions?cursor={}", page["next"].as_str().unwrap())).ok();
    assert_eq!(
        (each(&page["items"], "/version"), each(&rest["items"], "/version"), &rest["next"]),
        ("3 2".into(), "1".into(), &Json::Null)
    );
}

#[test]
fn a_paused_module_is_silent_and_keeps_counting() {
    let mut server = Server::start(EVENT_CLOCK);
    server.deploy("rules", &format!("{GPS} {COUNT}"));
    let queue = server.subscribe("fast");
    server.post("/modules/rules/pause", "").ok();
    server.publish([gps(0, "a", 90.0)]);
    server.restart();
    server.publish([gps(1, "a", 90.0)]);
    server.post("/modules/rules/resume", "").ok();
    server.publish([gps(2, "a", 90.0)]);
    assert_eq!(server.column(&queue, "n"), "3");
}

#[test]
fn a_template_makes_modules_and_subscriptions() {
    let mut server = Server::start(EVENT_CLOCK);
    server.deploy("types", GPS);
    let template = server
        .put("/templates/watch", "@name('seen') select speed from Gps(bus = ?:bus:string, speed > ?:over:double)")
        .ok();
    assert_eq!(each(&template["parameters"], "/name"), "bus over");
    server.put("/templates/watch/instances/watch-a", json!({ "bus": "a", "over": 10 })).ok();
    server
        .put("/templates/watch/instances/bad", json!({ "bus": "a" }))
        .problem(400, "has the parameters `bus`, `over`");
    server.put("/templates/watch/instances/bad", json!({ "bus": "a", "over": "x" })).problem(400, "parameter `over`");
    let of_module = server.subscribe("watch-a/seen");
    let own = server.subscribe_as(json!({ "template": "watch", "parameters": { "bus": "b", "over": 0 } }));
    server.restart();
    server.publish([gps(0, "a", 5.0), gps(1, "a", 20.0), gps(2, "b", 3.0)]);
    server.put("/templates/watch/instances/watch-a", json!({ "bus": "a", "over": 1 })).ok();
    server.publish([gps(3, "a", 4.0)]);
    assert_eq!((server.column(&of_module, "speed"), server.column(&own, "speed")), ("20.0 4.0".into(), "3.0".into()));
    server.delete("/templates/watch").problem(409, "watch-a");
}

#[test]
fn the_rules_folder_is_kept_deployed() {
    let mut server = Server::new("--rules rules", "");
    server.write("rules/a-needs-types.epl", COUNT);
    server.write("rules/types.epl", GPS);
    server.write("rules/notes.txt", "no rules");
    server.run();
    let modules = |server: &Server| server.get("/modules").ok()["items"].take();
    assert_eq!(each(&modules(&server), "/name"), "a-needs-types types");
    server.put("/modules/types", "create schema Other()").problem(409, "rules folder");

    server.write("rules/a-needs-types.epl", "select * from Gsp");
    until("the mistake is logged", || server.log().contains("did you mean `Gps`").then_some(()));
    assert_eq!(modules(&server)[0]["epl"], COUNT);
    server.write("rules/a-needs-types.epl", "select * from Gps");
    until("the file is deployed", || (modules(&server)[0]["version"] == 2).then_some(()));

    server.kill();
    fs::remove_file(server.path("rules/a-needs-types.epl")).unwrap();
    server.run();
    assert_eq!((each(&modules(&server), "/name"), each(&modules(&server), "/version")), ("types".into(), "1".into()));
}

fn truck(more: Json) -> Json {
    let place = json!({ "name": "place", "attributes": [{ "name": "lat", "type": "double" }] });
    let mut attributes =
        vec![json!({ "name": "from", "type": "string" }), json!({ "name": "seen", "type": "timestamp" }), place];
    attributes.extend_from_slice(items(&more));
    json!({ "attributes": attributes, "time": "seen" })
}

#[test]
fn a_type_is_advertised_evolved_and_removed() {
    let mut server = Server::start(EVENT_CLOCK);
    let source = server.user("source", json!({ "roles": ["publisher"] }));
    source.put("/types/Truck", truck(json!([]))).ok();
    let queue = server.subscribe("select place.lat as lat, count(*) as n from Truck#length(5)");
    source.post("/events?type=Truck", r#"{"from":"Ulm","seen":"2026-03-02T08:00:00Z","place":{"lat":48.4}}"#).ok();
    assert_eq!(
        server.take(&queue),
        json!([{ "id": 1, "time": "2026-03-02T08:00:00Z", "row": { "lat": 48.4, "n": 1 } }])
    );

    let stops = json!([{ "name": "stops", "type": "event[]", "attributes": [{ "name": "name", "type": "string" }] }]);
    source.put("/types/Truck", truck(stops)).ok();
    source.post("/events?type=Truck", r#"{"seen":"2026-03-02T08:00:01Z","stops":[{"name":"Zoo"}]}"#).ok();
    let messages = server.take(&queue);
    assert_eq!((each(&messages, "/notice/kind"), each(&messages, "/row/n")), ("type_changed -".into(), "- 2".into()));
    assert_eq!(
        server.query("select `from` as origin, stops[0].name as stop from Truck"),
        json!([{ "origin": "Ulm", "stop": null }, { "origin": null, "stop": "Zoo" }])
    );

    server
        .user("other", json!({ "roles": ["publisher"] }))
        .delete("/types/Truck")
        .problem(403, "whoever advertised it");
    server.deploy("rules", "@name('all') select place.lat from Truck");
    source.put("/types/Truck", "create schema Truck(seen timestamp)").problem(409, "place");
    let users = source.delete("/types/Truck").problem(409, "`rules/all`")["users"].take();
    assert_eq!(users, json!([format!("subscription:{}", &queue["/subscriptions/".len()..]), "rules/all"]));
    server.restart();
    assert_eq!(server.take(&queue), json!([]));
    assert_eq!(server.get("/types/Truck").ok()["advertised_by"], "source");
    server.delete(&queue).ok();
    server.delete("/modules/rules").ok();
    server.delete("/types/Truck").ok();
    assert_eq!(server.get("/types").ok()["items"], json!([]));
}

#[test]
fn a_type_is_no_way_to_deploy_rules_or_to_break_its_settings() {
    let server = Server::start("");
    server.put("/types/Gps", format!("{GPS} select * from Gps")).problem(400, "`create schema` alone");
    server.put("/types/Bus", GPS).problem(400, "no `create schema Bus`");
    server
        .put("/types/Bus", json!({ "attributes": [{ "name": "a", "type": "int); create schema X(b int" }] }))
        .problem(400, "X(b int");
    server.deploy("types", GPS);
    server.put("/types/Gps", GPS).problem(409, "declared by `types`");
    server.put("/types/Gps/settings", json!({ "required": ["sped"] })).problem(400, "did you mean `speed`");
    server.put("/types/Gps/settings", json!({ "required": ["speed"] })).ok();
    server
        .put("/modules/types", "create schema Gps(bus string)")
        .problem(409, "the settings of `Gps` would no longer fit");
    assert_eq!(each(&server.get("/types/Gps").ok()["attributes"], "/name"), "bus carrier speed");
}

#[test]
fn the_repository_has_all_texts_in_an_order_that_compiles() {
    let server = Server::start("");
    server.put("/types/Gps", GPS).ok();
    server.deploy("b", "insert into Fast select * from Gps(speed > 80)");
    server.deploy("a", "select * from Fast");
    server.post("/modules/a/pause", "").ok();
    server.put("/templates/watch", "select * from Gps(bus = ?:bus:string)").ok();
    server.put("/templates/watch/instances/one", json!({ "bus": "b1" })).ok();
    server.subscribe("select * from Gps");
    let modules = server.get("/repository").ok()["modules"].take();
    assert_eq!(
        (each(&modules, "/name"), each(&modules, "/paused")),
        ("type:Gps b a".into(), "false false true".into())
    );
    assert_eq!(modules[2]["epl"], "select * from Fast");
}
