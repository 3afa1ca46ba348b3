//! PostgreSQL over TLS, and psql.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Signal, geteuid};
use serde_json::{Value as Json, json};

use crate::contract::{self, Peer, Promises, Received};
use crate::daemon::{Daemon, output};
use crate::wayside::Wayside;
use crate::{SECRET, lines, until, with};

/// The server refuses to run as root.
const NOBODY: u32 = 65534;

struct Postgres(Daemon);

/// Debian has a folder for each version.
fn program(name: &str) -> Command {
    let folders = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let found = folders.map(|folder| folder.path().join("bin")).filter(|bin| bin.join("postgres").exists()).max();
    let mut command = Command::new(found.unwrap_or_default().join(name));
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir("/").env("LC_ALL", "C");
    command
}

impl Postgres {
    fn new() -> Postgres {
        let daemon = Daemon::new();
        daemon.write("password", SECRET);
        fs::set_permissions(daemon.path("key.pem"), Permissions::from_mode(0o600)).unwrap();
        for name in ["", "password", "key.pem", "cert.pem"].iter().filter(|_| geteuid().is_root()) {
            chown(daemon.path(name), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let options = "-D data -U me --pwfile password -A scram-sha-256 -E UTF8 --no-sync";
        output(program("initdb").current_dir(daemon.path("")).args(options.split(' ')), b"").unwrap();
        let mut postgres = Postgres(daemon);
        postgres.start();
        postgres.sql(
            r#"create table inbox (line jsonb);
               create table "Out ""Box" (wayside_id text unique, n bigint, note varchar(10), at timestamptz not null)"#,
        );
        postgres
    }

    fn psql(&self, sql: &[u8]) -> Result<String, String> {
        let options = format!("-h 127.0.0.1 -p {} -U me -d postgres -XAtq -v ON_ERROR_STOP=1", self.0.port);
        output(program("psql").args(options.split(' ')).env("PGPASSWORD", SECRET).env("HOME", self.0.path("")), sql)
    }

    fn sql(&self, sql: &str) -> String {
        self.psql(sql.as_bytes()).unwrap()
    }

    fn settings(&self, more: Json) -> Json {
        let url = format!("postgres://127.0.0.1:{}/postgres?sslmode=verify-full", self.0.port);
        let ca_file = self.0.path("cert.pem");
        with(json!({ "kind": "postgres", "url": url, "ca_file": ca_file, "user": "me", "password": SECRET }), more)
    }
}

impl Drop for Postgres {
    /// So it ends its children, and frees its shared memory.
    fn drop(&mut self) {
        self.0.end(Signal::QUIT);
    }
}

impl Peer for Postgres {
    fn promises(&self) -> Promises {
        Promises { reads_once: true, writes_once: true, passes_ids: true, is_picture: true }
    }

    fn source(&self) -> Json {
        self.settings(json!({ "query": "select line -> 'n' as n from inbox;", "every": "200ms" }))
    }

    fn sink(&self) -> Option<Json> {
        Some(self.settings(json!({ "table": "public.Out \"Box", "time_column": "at" })))
    }

    fn feed(&mut self, messages: &[Vec<u8>]) {
        self.psql(&[b"copy inbox from stdin;\n", &lines(messages)[..], b"\\.\n"].concat()).unwrap();
    }

    fn received(&mut self) -> Vec<Received> {
        let rows = self.sql(r#"select wayside_id, json_build_object('n', n) from "Out ""Box""#);
        let rows = rows.lines().filter_map(|row| row.split_once('|'));
        rows.map(|(id, body)| Received { id: Some(id.into()), body: body.into() }).collect()
    }

    fn kill(&mut self) {
        self.0.end(Signal::KILL);
    }

    fn start(&mut self) {
        let options = "-D data -h 127.0.0.1 -k . -l --ssl_cert_file=../cert.pem --ssl_key_file=../key.pem";
        let port = self.0.port.to_string();
        // It listens before it finds that its last life's children still hold their memory.
        until("the database has recovered", || {
            self.0.start(program("postgres").args(options.split(' ')).args(["-p", &port]));
            self.psql(b"select").ok()
        });
    }
}

#[test]
fn keeps_the_contract() {
    contract::hold(&mut Postgres::new());
}

#[test]
fn a_table_follows_its_query_which_can_change_nothing() {
    let (postgres, mut wayside) = (Postgres::new(), Wayside::start());
    postgres
        .sql("create sequence counter; create table stops (id int, name text); insert into stops values (1, 'Zoo')");
    wayside.ok("PUT", "/modules/stops", "create table Stops(id int primary key, name string);");
    wayside.kill();
    wayside.run(&format!(
        "[sources.stops]\nkind = 'postgres'\nurl = 'postgres://127.0.0.1:{}/postgres'\nuser = 'me'\n\
         password = '{SECRET}'\nquery = 'select * from stops -- all'\nevery = '100ms'\ntable = 'Stops'",
        postgres.0.port
    ));
    for (change, rows) in [
        ("", json!([{ "id": 1, "name": "Zoo" }])),
        ("update stops set id = 2, name = E'Süd\\n\"B\"'", json!([{ "id": 2, "name": "Süd\n\"B\"" }])),
        ("delete from stops", json!([])),
    ] {
        postgres.sql(change);
        until(&format!("the table is {rows}"), || (wayside.query("select * from Stops") == rows).then_some(()));
    }
    wayside.await_state("stops", "connected");
    let said = wayside.test(&with(postgres.source_definition(), json!({ "query": "select nextval('counter')" })), 502);
    assert!(said.contains("read-only transaction"), "{said}");
}

#[test]
fn a_refused_row_is_a_dead_letter_and_a_missing_column_holds_the_rows_back() {
    let mut postgres = Postgres::new();
    let sink = postgres.sink().unwrap();
    contract::rejects(&mut postgres, sink, 11, "value too long");

    let wayside = Wayside::start();
    postgres.sql("create table notes (wayside_id text, serial bigserial)");
    let epl = "select \"'); drop table notes; --\" as theNote from Reading";
    let sink = postgres.settings(json!({ "direction": "sink", "table": "notes", "epl": epl }));
    assert!(wayside.test(&sink, 502).contains("needs the column \"wayside_id\" text unique"));
    postgres.sql("create unique index on notes (wayside_id)");
    wayside.connect("out", &sink);
    wayside.publish(0..1);
    assert!(wayside.await_state("out", "failing")["error"].as_str().unwrap().contains("has no column \"theNote\""));
    postgres.sql("alter table notes add theNote text");
    let rows = until("the row has come", || {
        Some(postgres.sql("select serial, theNote from notes")).filter(|it| !it.is_empty())
    });
    assert_eq!(rows, "1|'); drop table notes; --\n");
}
