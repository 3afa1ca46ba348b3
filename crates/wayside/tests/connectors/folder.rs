//! A folder with a growing file. To kill its server is to take the folder away.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::contract::{self, Peer, Promises};
use crate::wayside::Wayside;
use crate::{lines, until, with};

struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        fs::create_dir(folder.path("inbox")).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn append(&self, name: &str, bytes: &[u8]) {
        File::options()
            .create(true)
            .append(true)
            .open(self.path("inbox").join(name))
            .unwrap()
            .write_all(bytes)
            .unwrap();
    }
}

impl Peer for Folder {
    fn promises(&self) -> Promises {
        Promises { reads_once: true, ..Promises::default() }
    }

    fn source(&self) -> Json {
        json!({ "kind": "folder", "path": self.path("inbox"), "every": "50ms", "settle": "200ms" })
    }

    fn feed(&mut self, messages: &[Vec<u8>]) {
        self.append("readings.jsonl", &lines(messages));
    }

    fn kill(&mut self) {
        fs::rename(self.path("inbox"), self.path("away")).unwrap();
    }

    fn start(&mut self) {
        fs::rename(self.path("away"), self.path("inbox")).unwrap();
    }
}

#[test]
fn keeps_the_contract() {
    contract::hold(&mut Folder::new());
}

#[test]
fn a_bad_row_in_a_later_part_of_a_file_is_named_by_its_line() {
    let (folder, wayside) = (Folder::new(), Wayside::start());
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    wayside.connect("in", &folder.source_definition());
    folder.append("export.csv", &utf16("\u{feff}sep=;\r\nnote;n\r\n\"two\r\nlines\";0\r\nhalf;"));
    wayside.await_readings(1);
    folder.append("export.csv", &utf16("1\r\nbad;many\r\nlast;2\r\n"));
    folder.append("whole.xml", b"<all><Reading><n>3</n></Reading><Reading><n>4</n></Reading></all>");
    assert_eq!(wayside.await_readings(5), 5);
    let refused = wayside.refused();
    assert!(refused.contains("export.csv") && refused.contains("\"line\":6"), "{refused}");
}

#[test]
fn one_file_that_is_taken_whole_can_fill_a_table() {
    let (folder, wayside) = (Folder::new(), Wayside::start());
    wayside.ok("PUT", "/modules/stops", "create table Stops(id int primary key, name string);");
    wayside
        .connect("in", &with(folder.source(), json!({ "pattern": "stops.csv", "follow": "none", "table": "Stops" })));
    for (id, name) in [(1, "Zoo"), (2, "Harbour")] {
        fs::write(folder.path("inbox/stops.csv"), format!("id,name\n{id},{name}")).unwrap();
        let rows = json!([{ "id": id, "name": name }]);
        until(&format!("the table is {rows}"), || (wayside.query("select * from Stops") == rows).then_some(()));
    }
}
