//! How a request says that its file is to be read, and the advice when that fails.

use axum::body::Bytes;
use utoipa::IntoParams;
use wayside_formats::{Error, Format, Input, Options, Setting, Times};

use crate::machine::intake::Settings;
use crate::machine::view::View;
use crate::problem::{Problem, Result, listed};

/// The options of `wayside run` for reading files, by the same names.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it describes what `Reading::new` takes")]
pub struct FileOptions {
    /// The zone of times without an offset.
    timezone: Option<String>,
    /// `day-first`, `month-first`, `seconds`, `milliseconds`, `excel`, or a pattern such as `%d/%m/%Y %H:%M`.
    time_format: Option<String>,
    /// `attribute=column`: fills an attribute from a column of another name.
    map: Option<Vec<String>>,
    /// The sheet of a workbook, by name or number, or the file in a zip file.
    sheet: Option<String>,
    /// The path of a JSON array, or the name of an XML element.
    records: Option<String>,
    /// The line or row that names the columns.
    header_line: Option<u64>,
    /// `comma`, `semicolon`, `tab`, `bar` or another mark.
    separator: Option<String>,
    /// `point` or `comma`.
    decimal: Option<String>,
    /// Of text that is not UTF-8, such as `windows-1252`.
    encoding: Option<String>,
    /// For a part of a file, how the other parts write dates and numbers: `day-first`, `month-first`, `point`, `comma`.
    shown: Option<Vec<String>>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it describes what `Reading::new` takes")]
pub struct EventOptions {
    /// The type of records that name none.
    #[param(rename = "type")]
    type_name: Option<String>,
    /// The column with the time, or `@arrival`, in place of what the type's settings say.
    time: Option<String>,
    /// Accept nothing if any record is refused, other than as a duplicate.
    strict: Option<bool>,
}

/// How to read a body.
#[derive(Clone, Default)]
pub struct Reading {
    pub type_name: Option<String>,
    pub time: Option<String>,
    pub strict: bool,
    timezone: Option<String>,
    time_format: Option<String>,
    options: Options,
}

impl Reading {
    /// From the parameters of a URL. Those of [`EventOptions`] count only `for_events`.
    pub fn new(
        parameters: Vec<(String, String)>,
        media_type: &str,
        most_bytes: u64,
        for_events: bool,
    ) -> Result<Reading> {
        let mut reading = Reading::default();
        (reading.options.format, reading.options.max_unpacked_bytes) = (Format::of_media_type(media_type), most_bytes);
        for (name, value) in parameters {
            let wrong = |why: &dyn std::fmt::Display| Problem::invalid(format_args!("in the URL: {name}: {why}"));
            match &*name.replace('_', "-") {
                "type" if for_events => reading.type_name = Some(value),
                "time" if for_events => reading.time = Some(value),
                "strict" if for_events => reading.strict = value.parse().map_err(|why| wrong(&why))?,
                "timezone" => reading.timezone = Some(value),
                "time-format" => reading.time_format = Some(value),
                option if Options::NAMES.contains(&option) => {
                    reading.options.set(option, &value).map_err(|why| wrong(&why))?
                }
                _ => {
                    let own = ["type", "time", "strict"].iter().filter(|_| for_events);
                    let all = own
                        .chain(&["timezone", "time-format"])
                        .chain(Options::NAMES)
                        .map(|name| name.replace('-', "_"));
                    return Err(wrong(&format_args!("there is no such parameter, but {}", listed(all))));
                }
            }
        }
        Ok(reading)
    }

    /// Says what the body probably is, unless that has been said.
    pub fn expect(&mut self, format: Option<Format>) {
        self.options.format = self.options.format.or(format);
    }

    /// Passes on what another part of the file has [shown](Input::shown).
    pub fn show(&mut self, habit: &str) {
        let _ = self.options.set("shown", habit);
    }

    pub fn open(&self, body: &Bytes) -> std::result::Result<Input, Error> {
        Input::of_bytes(body.clone(), &self.options)
    }

    /// What the request says counts before a type's settings, and those before the server's.
    pub fn times(&self, settings: &Settings, view: &View) -> Result<Times> {
        let timezone = self.timezone.clone().or_else(|| settings.timezone.clone());
        let time_format = self.time_format.clone().or_else(|| settings.time_format.clone());
        Settings { timezone, time_format, ..Settings::default() }.times(view.timing.timezone.as_ref())
    }
}

/// An error or a warning, with the parameter that would settle it.
pub fn advise(error: &Error) -> String {
    let perhaps = |usual| error.suggestion().unwrap_or(usual);
    let advice = match error.setting() {
        None => return error.to_string(),
        Some(Setting::Type) => "give each record a \"@type\", or add ?type=NAME".into(),
        Some(Setting::TimeColumn) => {
            format!("name the time with ?time={}, or in the type's settings", perhaps("COLUMN"))
        }
        Some(Setting::TimeZone) => "add ?timezone=Europe/Berlin, or set it in the type's settings".into(),
        Some(Setting::TimeFormat) if perhaps("") == "day-first" => {
            "add ?time_format=day-first or ?time_format=month-first".into()
        }
        Some(Setting::TimeFormat) => {
            format!("add ?time_format={}, or set it in the type's settings", perhaps("FORMAT"))
        }
        Some(setting) => match setting.option() {
            Some(option) => format!("?{}={} settles it", option.replace('-', "_"), perhaps("...")),
            None => "send it in parts".into(),
        },
    };
    format!("{error}; {advice}")
}

/// The same with its line, if it has one.
pub fn located(error: &Error) -> String {
    error.line().map(|line| format!("line {line}: ")).unwrap_or_default() + &advise(error)
}

/// The whole body cannot be read.
pub fn unreadable(error: Error) -> Problem {
    let detail = format!("nothing was accepted; {}", located(&error));
    match error.setting() {
        Some(Setting::UnpackedSize) => Problem::too_large(detail),
        _ => Problem::new(422, "unreadable", detail).with("line", error.line()),
    }
    .with("accepted", 0)
}
