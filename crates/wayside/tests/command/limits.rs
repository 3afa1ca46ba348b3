//! Each limit of the manual, passed by far, with little memory and processor time to do it in.

use super::*;

const GPS: &str = "create schema Gps(bus string, n int, more object);";

/// The kernel ends a process that passes either cap, and so no status is reported.
fn capped(folder: &Folder, line: &str) -> Ran {
    let (plain, mut command) = (folder.command(line), Command::new("sh"));
    command.args(["-c", "ulimit -d 524288 && ulimit -t 60 && exec \"$@\"", "sh"]);
    command.arg(plain.get_program()).args(plain.get_args()).current_dir(&folder.0).env("NO_COLOR", "1");
    command.env_remove("CLICOLOR_FORCE").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    finish(command, "")
}

fn list(count: usize, between: &str, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(between)
}

fn play(epl: &str, options: &str) -> Ran {
    let events = list(1000, "", |n| format!("{},b{n},{n}\n", EIGHT + n as i64));
    let folder = Folder::with(&[("rules.epl", &format!("{GPS} {epl}")), ("in.csv", &format!("time,bus,n\n{events}"))]);
    capped(&folder, &format!("run rules.epl --input Gps=in.csv --workers 1{options}"))
}

#[test]
fn text_past_a_limit_is_refused() {
    let sums = |count| list(count, ",", |n| format!("n + {n}"));
    let doubled = list(60, ";", |n| format!("create expression e{} {{ x => e{n}(x) + e{n}(x) }}", n + 1));
    for (epl, said) in [
        (format!("select '{}' from Gps", "x".repeat(1 << 20)), "longer than 1048576 bytes"),
        (format!("select {}n{} from Gps", "(".repeat(100_000), ")".repeat(100_000)), "more than 100 levels"),
        (format!("select n{} from Gps", "+n".repeat(100_000)), "more than 100 levels"),
        (format!("select 1 from {}", list(999, ",", |n| format!("Gps#lastevent s{n}"))), "at most 64 streams"),
        (format!("select 1 from pattern [{}]", list(999, "->", |n| format!("t{n}=Gps"))), "at most 64 tags"),
        (format!("select 1 from pattern [{}]", list(9999, " or ", |_| "Gps".into())), "at most 1000 steps"),
        (format!("select count(*) from Gps group by {}", sums(999)), "64 keys and 256 levels"),
        (format!("select count(*) from Gps group by cube({})", sums(60)), "64 keys and 256 levels"),
        ("select * from Gps match_recognize (measures 1 as n pattern (((A{999}){999}){999}))".into(), "10000 steps"),
        (format!("create expression e0 {{ x => x }}; {doubled}; select e60(n) from Gps"), "too large or too deep"),
        (" ".repeat(64 << 20), "64 MiB"),
    ] {
        play(&epl, "").assert(2, &[said]);
    }
}

/// The two limits on state are lowered, since at their defaults they allow gigabytes.
#[test]
fn a_statement_past_a_limit_is_stopped() {
    let pairs = "select 1 from pattern [every a=Gps -> every b=Gps -> every c=Gps -> Gps(n < 0)]";
    for (epl, options, said) in [
        ("insert into L select n from Gps; insert into L select n from L", "", "more than 1000 inserted events"),
        ("select bus.repeat(2000000000) from Gps(n = 0)", "", "limit of 16000000 bytes"),
        ("select new int[2000000000] from Gps(n = 0)", "", "cannot have 2000000000 items"),
        (pairs, " --limit partial-matches=50000", "more than 50000 partial matches"),
        ("select count(*) from Gps#keepall", " --limit state-rows=100", "the limit is 100"),
    ] {
        play(epl, options).assert(1, &[said]);
    }
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let entities = list(30, "", |n| format!("<!ENTITY e{} \"{}\">", n + 1, format!("&e{n};").repeat(10)));
    let laughs =
        |level| format!("<!DOCTYPE a [<!ENTITY e0 \"{:999}\">{entities}]><a><g><bus>&e{level};</bus></g></a>", 0);
    let gzip = |bytes: &[u8]| {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(bytes).and_then(|()| packer.finish()).unwrap()
    };
    let (long, header) = ("x".repeat(40 << 20), "time,bus,n\n");
    for (file, status, said) in [
        (format!("{header}{EIGHT},a,1\n{EIGHT},{long},1\n").into_bytes(), 1, "4 MiB"),
        (format!("{{\"time\":{EIGHT}}}\n{{\"time\":{EIGHT},\"bus\":\"{long}\"}}\n").into_bytes(), 1, "4 MiB"),
        (format!("<a><g><time>{EIGHT}</time><bus>{long}</bus></g></a>").into_bytes(), 2, "4 MiB"),
        (
            format!("{{\"time\":{EIGHT},\"more\":{}{}}}\n", "[".repeat(99_999), "]".repeat(99_999)).into_bytes(),
            1,
            "limit of 64",
        ),
        ("<a>".repeat(1_000_000).into_bytes(), 2, "limit of 64"),
        (laughs(6).into_bytes(), 2, "entities"),
        (laughs(30).into_bytes(), 2, "entities"),
        (format!("time,{}\n", list(100_000, ",", |n| format!("c{n}"))).into_bytes(), 2, "10000"),
        (gzip(&[header.as_bytes(), &vec![b'\n'; 2 << 20]].concat()), 2, "limit of 1 MiB"),
        (gzip(&gzip(&gzip(&gzip(header.as_bytes())))), 2, "limit of 3 times"),
    ] {
        let folder = Folder::with(&[("rules.epl", &format!("{GPS} select * from Gps"))]);
        folder.write("input", file);
        capped(&folder, "run rules.epl --input Gps=input --max-unpacked 1").assert(status, &[said]);
    }
}

#[test]
fn an_xsd_past_a_limit_is_refused() {
    let group =
        |n| format!("<group name='g{n}'><all>{}</all></group>", format!("<group ref='g{}'/>", n + 1).repeat(10));
    let root = "<element name='e'><complexType><group ref='g0'/></complexType></element>";
    for (body, said) in [
        (" ".repeat(17 << 20), "16 MiB"),
        ("<all>".repeat(100_000), "limit of 256"),
        (format!("{root}{}<group name='g30'/>", list(30, "", group)), "1000000"),
    ] {
        let xsd = format!("<schema xmlns='http://www.w3.org/2001/XMLSchema'>{body}</schema>");
        capped(&Folder::with(&[("T.xsd", &xsd)]), "schema T.xsd").assert(2, &[said]);
    }
}
