//! The options that say how to read files, and the advice on them.

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use wayside_formats::{Error, Options, Setting, TimeFormat, Times};

use crate::Stop;

#[derive(clap::Args)]
#[command(next_help_heading = "Reading files (NAME= limits an option to the files of that type, table or name)")]
pub struct Reading {
    /// The zone of times without an offset, and of calendar functions in rules: Europe/Berlin, UTC, -06:00
    #[arg(long, value_name = "ZONE", value_parser = time_zone, allow_hyphen_values = true)]
    pub timezone: Option<TimeZone>,

    /// How times are written: day-first, month-first, seconds, milliseconds, microseconds, nanoseconds, excel, or a
    /// pattern such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<TimeFormat>,

    /// Fill a property from a column of another name, or from a nested value such as position.lat
    #[arg(long, value_name = "[NAME.]PROPERTY=COLUMN")]
    map: Vec<String>,

    /// The sheet of a workbook, by name or number, or the file in a zip file
    #[arg(long, value_name = "[NAME=]SHEET")]
    sheet: Vec<String>,

    /// Where the records are: the path of a JSON array such as data.vehicles, or the name of an XML element
    #[arg(long, value_name = "[NAME=]PATH")]
    records: Vec<String>,

    /// The line or row that names the columns
    #[arg(long, value_name = "[NAME=]NUMBER")]
    header_line: Vec<String>,

    /// What separates cells: comma, semicolon, tab, bar or another mark
    #[arg(long, value_name = "[NAME=]MARK")]
    separator: Vec<String>,

    /// The decimal mark, point or comma, which settles 1.234 and 1,234
    #[arg(long, value_name = "[NAME=]MARK")]
    decimal: Vec<String>,

    /// The encoding of text that is not UTF-8: windows-1252, gbk, shift_jis, macintosh
    #[arg(long, value_name = "[NAME=]LABEL")]
    encoding: Vec<String>,

    /// Refuse a gzip file, a zip file or a workbook that unpacks to more than this
    #[arg(long, value_name = "MIB", default_value_t = 1024)]
    max_unpacked: u32,
}

/// One use of an option.
pub struct Given<'a> {
    pub option: &'static str,
    /// The files that it is limited to.
    pub scope: Option<&'a str>,
    pub value: &'a str,
}

impl Reading {
    pub fn times(&self) -> Times {
        let mut times = Times::default();
        times.zone = self.timezone.clone();
        times.format = self.time_format.clone().unwrap_or_default();
        times
    }

    pub fn given(&self) -> impl Iterator<Item = Given<'_>> {
        let all = [
            ("map", &self.map),
            ("sheet", &self.sheet),
            ("records", &self.records),
            ("header-line", &self.header_line),
            ("separator", &self.separator),
            ("decimal", &self.decimal),
            ("encoding", &self.encoding),
        ];
        all.into_iter().flat_map(|(option, arguments)| {
            arguments.iter().map(move |argument| {
                let end = argument
                    .find('=')
                    .and_then(|end| if option == "map" { argument[..end].find('.') } else { Some(end) });
                match end {
                    Some(end @ 1..) => Given { option, scope: Some(&argument[..end]), value: &argument[end + 1..] },
                    _ => Given { option, scope: None, value: argument },
                }
            })
        })
    }

    /// The options of a file. Those that are limited to it go before the others.
    pub fn options(&self, is_in_scope: impl Fn(&str) -> bool) -> Result<Options, Stop> {
        let mut options = Options::default();
        options.max_unpacked_bytes = u64::from(self.max_unpacked) << 20;
        let general = self.given().filter(|given| given.scope.is_none());
        for Given { option, value, .. } in general.chain(self.given().filter(|it| it.scope.is_some_and(&is_in_scope))) {
            options.set(option, value).map_err(|error| Stop::failed(format!("--{option}: {error}")))?;
        }
        Ok(options)
    }
}

pub fn time_zone(text: &str) -> Result<TimeZone, &'static str> {
    DateTimeParser::new()
        .parse_time_zone(text)
        .map_err(|_| "write a name such as Europe/Berlin or UTC, or an offset such as -06:00")
}

/// The option that would settle an error or a warning.
pub fn help(error: &Error) -> Option<String> {
    let is_plain = |value: &str| value.chars().all(|c| c.is_alphanumeric() || "-_.=+/".contains(c));
    let quote =
        |value: &str| if is_plain(value) { value.into() } else { format!("'{}'", value.replace('\'', r"'\''")) };
    Some(match (error.setting()?, error.suggestion().map(quote)) {
        (Setting::Type, _) => "name the type with --input TYPE=FILE".into(),
        (Setting::TimeColumn, Some(column)) => format!("name the column with --time FIELD, perhaps --time {column}"),
        (Setting::TimeColumn, None) => "name the column with --time FIELD, or for one type with --time TYPE=FIELD; \
                                        a file without times loads with --table NAME=FILE"
            .into(),
        (Setting::TimeZone, _) => "say where it was measured, as in --timezone Europe/Berlin or --timezone UTC".into(),
        (Setting::TimeFormat, Some(order)) if order == "day-first" => {
            "pass --time-format day-first or --time-format month-first".into()
        }
        (Setting::TimeFormat, Some(format)) => format!("say how it is written, perhaps with --time-format {format}"),
        (Setting::TimeFormat, None) => "pass --time-format with a pattern such as '%d/%m/%Y %H:%M', or for a date and \
                                        a time in two columns, --time DATE+TIME"
            .into(),
        (Setting::Encoding, _) => "if that is wrong, name the encoding, as in --encoding windows-1250".into(),
        (Setting::Decimal, _) => "name the decimal mark with --decimal point or --decimal comma".into(),
        (Setting::HeaderLine, _) => "if that is wrong, name the line with --header-line NUMBER".into(),
        (Setting::Sheet, sheet) => format!("choose one with --sheet {}", sheet.as_deref().unwrap_or("NAME")),
        (Setting::Records, Some(path)) => format!("to read the records within it, pass --records {path}"),
        (Setting::Records, None) => "name the records with --records".into(),
        (Setting::Map, mapping) => format!("perhaps pass --map {}", mapping.as_deref().unwrap_or("PROPERTY=COLUMN")),
        (Setting::UnpackedSize, _) => "raise the limit with --max-unpacked MIB".into(),
        _ => return None,
    })
}
