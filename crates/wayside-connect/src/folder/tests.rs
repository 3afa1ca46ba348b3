//! Files are written as tools write them. The tests move the clock, and start again from the position at will.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use super::*;
use crate::Incoming;

struct Bench {
    root: tempfile::TempDir,
    folder: Folder,
    watch: Watch,
    position: Option<String>,
    now: Instant,
}

impl Bench {
    fn new(mut settings: Value) -> Bench {
        let root = tempfile::tempdir().unwrap();
        settings["path"] = root.path().to_str().into();
        let context = Context { name: "files".into(), instance: "0".into(), most_bytes: 400 };
        let folder = Folder::read(&context, settings.as_object().unwrap()).unwrap();
        Bench { root, watch: Watch::new(folder.clone(), None), folder, position: None, now: Instant::now() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::File::options().append(true).create(true).open(self.path(name)).unwrap().write_all(bytes.as_ref()).unwrap();
    }

    fn restart(&mut self) {
        (self.watch, self.now) = (Watch::new(self.folder.clone(), self.position.as_deref()), Instant::now());
    }

    fn parts(&mut self, seconds: u64) -> Vec<Incoming> {
        let mut parts = Vec::new();
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            while let Some(batch) = self.watch.look(self.now).unwrap() {
                parts.extend(batch.messages);
                self.position = batch.position;
            }
        }
        parts
    }

    /// Each as its origin, the lines before it, and its text or fault.
    fn wait(&mut self, seconds: u64) -> Vec<String> {
        let text = |part: &Incoming| part.fault.clone().unwrap_or_else(|| String::from_utf8_lossy(&part.body).into());
        self.parts(seconds).iter().map(|part| format!("{}+{} {}", part.origin, part.lines_before, text(part))).collect()
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn only_whole_records_are_read_and_each_part_has_the_header() {
    let mut bench = Bench::new(json!({}));
    bench.append("a.csv", "\u{feff}sep=;\r\nid;note\r\n1;5\" pipe\r\n2;\"two\r\n");
    assert_eq!(bench.wait(5), ["a.csv+0 \u{feff}sep=;\r\nid;note\r\n1;5\" pipe\r\n"]);
    bench.restart();
    bench.append("a.csv", "\"\"lines\"\"\"\r\n3;x\r");
    assert_eq!(bench.wait(5), ["a.csv+1 \u{feff}sep=;\r\nid;note\r\n2;\"two\r\n\"\"lines\"\"\"\r\n"]);
    bench.append("a.csv", "\n");
    assert_eq!(bench.wait(5), ["a.csv+3 \u{feff}sep=;\r\nid;note\r\n3;x\r\n"]);
}

#[test]
fn a_file_that_grows_by_single_bytes_gives_each_row_once_in_every_encoding() {
    let (header, rows) = ("\u{feff}id,name\r\n", ["1,\u{10a}\u{a22}\r\n", "2,\"a\nb\"\r\n", "3,c\r\n"]);
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for encode in encodings {
        let (mut bench, mut bodies) = (Bench::new(json!({})), Vec::new());
        for byte in encode(&format!("{header}{}", rows.concat())) {
            bench.append("a.csv", [byte]);
            bodies.extend(bench.parts(4).into_iter().map(|part| part.body));
            bench.restart();
        }
        assert_eq!(bodies, rows.map(|row| encode(&format!("{header}{row}"))));
    }
}

#[test]
fn a_last_line_without_its_end_is_read_after_a_while() {
    let mut bench = Bench::new(json!({}));
    bench.append("a.jsonl", "1\n2");
    assert_eq!(bench.wait(50), ["a.jsonl+0 1\n"]);
    assert_eq!(bench.wait(20), ["a.jsonl+1 2"]);
    bench.append("a.jsonl", "\n3");
    assert_eq!(bench.wait(70), ["a.jsonl+2 3"]);
    bench.append("a.jsonl", "3\n4\n");
    let fault = "a.jsonl line 3+0 the line was read without its end, and goes on with \"3\"; raise `last_line_after`";
    assert_eq!(bench.wait(1), [fault, "a.jsonl+3 4\n"]);
}

#[test]
fn a_stray_quote_and_an_endless_line_block_nothing() {
    let mut bench = Bench::new(json!({}));
    bench.append("a.csv", format!("id\n{}\n1\n\"2\n3\n", "x".repeat(1000)));
    let fault = "a.csv line 2+0 it has more than 400 bytes; send it in parts, or raise the limit";
    assert_eq!(bench.wait(70), [fault, "a.csv+1 id\n1\n", "a.csv+2 id\n\"2\n", "a.csv+3 id\n3\n"]);
    let rows = "5\n".repeat(150);
    bench.append("a.csv", format!("\"4\n{rows}"));
    assert_eq!(bench.wait(1), ["a.csv+4 id\n\"4\n".into(), format!("a.csv+5 id\n{rows}")]);
}

#[test]
fn rotation_and_rewriting_lose_and_double_nothing() {
    let mut bench = Bench::new(json!({ "pattern": "*.CSV" }));
    bench.append("a.csv", "id\n1\n");
    assert_eq!(bench.wait(5), ["a.csv+0 id\n1\n"]);
    bench.append("a.csv", "2\n");
    fs::rename(bench.path("a.csv"), bench.path("a.csv.1")).unwrap();
    bench.append("a.csv", "id\n3\n");
    bench.restart();
    let mut parts = bench.wait(5);
    parts.sort();
    assert_eq!(parts, ["a.csv+0 id\n3\n", "a.csv.1+1 id\n2\n"]);

    fs::rename(bench.path("a.csv.1"), bench.path("a.csv.2")).unwrap();
    fs::copy(bench.path("a.csv"), bench.path("a.csv.1")).unwrap();
    bench.append("a.csv.3.gz", "packed");
    assert_eq!(bench.wait(10), NOTHING);
    fs::write(bench.path("a.csv"), "id\n4\n").unwrap();
    assert_eq!(bench.wait(10), ["a.csv+0 id\n4\n"]);

    fs::write(bench.path("a.csv"), "id").unwrap();
    assert_eq!(bench.wait(1), NOTHING);
    bench.append("a.csv", "\n4\n5\n");
    assert_eq!(bench.wait(10), ["a.csv+1 id\n5\n"]);
}

#[test]
fn other_files_are_taken_whole_once_they_have_settled() {
    let mut bench = Bench::new(json!({}));
    for name in [".a.xml", "~$a.xlsx", "a.xml.part", "a.xml"] {
        bench.append(name, "<a>");
    }
    assert_eq!(bench.wait(1), NOTHING);
    bench.append("a.xml", "</a>");
    assert_eq!(bench.wait(5), ["a.xml+0 <a></a>"]);
    fs::rename(bench.path("a.xml"), bench.path("b.xml")).unwrap();
    bench.restart();
    assert_eq!(bench.wait(10), NOTHING);
    for text in ["<b></b>", "<a></a>"] {
        fs::write(bench.path("b.xml"), text).unwrap();
        bench.restart();
        assert_eq!(bench.wait(10), [format!("b.xml+0 {text}")]);
    }
}

#[test]
fn a_share_that_is_away_is_not_read_again() {
    let mut bench = Bench::new(json!({ "header_lines": 2 }));
    bench.append("a.csv", "Title\nid\n1\n");
    assert_eq!(bench.wait(5), ["a.csv+0 Title\nid\n1\n"]);
    fs::remove_file(bench.path("a.csv")).unwrap();
    assert_eq!(bench.wait(100), NOTHING);
    bench.append("a.csv", "Title\nid\n1\n2\n");
    assert_eq!(bench.wait(5), ["a.csv+1 Title\nid\n2\n"]);
}
