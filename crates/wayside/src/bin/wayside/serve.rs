//! `wayside serve` and `wayside restore`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use wayside_server::{Config, Network, Period, Started};
use wayside_transport::Pack;

use crate::Stop;

/// Run the server, which stores events, runs rules on them and pushes what they find
#[derive(clap::Args)]
#[command(after_help = "Examples:
  wayside serve
  wayside serve --data /var/lib/wayside --rules rules/ --config wayside.toml
  wayside serve --clock event --lateness 10s

The first start prints the admin's password and token, unless WAYSIDE_ADMIN_TOKEN sets a token.")]
pub struct Serve {
    /// The folder for all that is stored [default: wayside-data]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,

    /// Where to listen; port 0 takes a free one [default: 127.0.0.1:8470]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    listen: Option<SocketAddr>,

    /// A TOML file of settings, which these options override
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Keep the EPL files of this folder deployed as they change
    #[arg(long, value_name = "DIR")]
    rules: Option<PathBuf>,

    /// Deploy built-in rules: transit, logistics, incidents or fences. A file of --rules replaces the module of its name
    #[arg(long, value_name = "NAME")]
    pack: Vec<Pack>,

    /// What moves the rules' clock [default: that of the last start, and at first wall]
    #[arg(long)]
    clock: Option<Clock>,

    /// On the event clock, put events in order that are up to this late [default: 0]
    #[arg(long, value_name = "DURATION")]
    lateness: Option<Period>,

    /// Let the event clock run on by itself after this long without a newer event; 0 is never [default: 1min]
    #[arg(long, value_name = "DURATION")]
    idle_timeout: Option<Period>,

    /// The zone of times without an offset, and of calendar functions in rules
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,

    /// Let webhooks reach this loopback, private or link-local address or range
    #[arg(long, value_name = "ADDRESS[/BITS]")]
    allow_webhook: Vec<Network>,

    /// Also answer UNICORN's clients, who do not log in, at this address
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    unicorn: Option<SocketAddr>,

    /// Follow the server at this address, ready to take its place. WAYSIDE_TOKEN is an admin's token there
    #[arg(long, value_name = "URL")]
    standby_of: Option<String>,

    /// As a standby, have the primary acknowledge nothing before it is here too
    #[arg(long)]
    synchronous: bool,

    /// Spread keyed rules over this many threads while large batches come [default: the cores beyond two]
    #[arg(long, value_name = "N", value_parser = crate::args::workers)]
    workers: Option<usize>,

    /// Write the log as JSON Lines
    #[arg(long)]
    log_json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Clock {
    /// The time of day
    Wall,
    /// The times of the events
    Event,
}

/// Make a data folder of a backup
#[derive(clap::Args)]
#[command(after_help = "Examples:
  wayside restore monday.backup --data restored && wayside serve --data restored")]
pub struct Restore {
    /// A file from `wayside backup`
    backup: PathBuf,

    /// A folder that holds no data yet
    #[arg(long, value_name = "DIR", default_value = "wayside-data")]
    data: PathBuf,
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.replacen("localhost:", "127.0.0.1:", 1);
    text.parse()
        .map_err(|_| "write an IP address and a port, such as 127.0.0.1:8470, or 0.0.0.0:8470 for all addresses")
}

fn read_config(path: &Path) -> Result<Config, String> {
    let folder = path.parent().unwrap_or(Path::new(""));
    Config::parse(&crate::text::read(path)?, folder).map_err(|error| format!("in {}: {error}", path.display()))
}

pub fn serve(args: Serve) -> Result<bool, Stop> {
    let mut config = args.config.as_deref().map(read_config).transpose().map_err(Stop::failed)?.unwrap_or_default();
    config.data = args.data.unwrap_or(config.data);
    config.listen = args.listen.unwrap_or(config.listen);
    config.unicorn.listen = args.unicorn.or(config.unicorn.listen);
    config.standby.of = args.standby_of.or(config.standby.of);
    config.standby.synchronous |= args.synchronous;
    config.standby.token = config.standby.token.or(std::env::var("WAYSIDE_TOKEN").ok());
    config.rules = args.rules.or(config.rules);
    config.packs = Pack::modules(&args.pack).collect();
    config.workers = args.workers.or(config.workers);
    config.log_json |= args.log_json;
    config.webhooks.allow.extend(args.allow_webhook);
    config.admin_token = std::env::var("WAYSIDE_ADMIN_TOKEN").ok().map(|token| token.trim().to_owned());
    config.admin_token.take_if(|token| token.is_empty());
    let time = &mut config.time;
    time.clock = match args.clock {
        Some(Clock::Wall) => Some(wayside_server::Clock::Wall),
        Some(Clock::Event) => Some(wayside_server::Clock::Event),
        None => time.clock,
    };
    time.lateness = args.lateness.unwrap_or(time.lateness);
    time.idle_timeout = args.idle_timeout.unwrap_or(time.idle_timeout);
    time.timezone = args.timezone.or(time.timezone.take());
    wayside_server::serve(config, |Started { url, unicorn_url, credentials }| {
        let mut text = String::new();
        if let Some((password, token)) = credentials {
            text =
                format!("These are shown only now:\n  user      admin\n  password  {password}\n  token     {token}\n");
        }
        text.extend(unicorn_url.map(|url| format!("UNICORN's interface is at {url}\n")));
        let _ = crate::client::print(format_args!("{text}Listening on {url}"));
    })
    .map(|()| true)
    .map_err(Stop::failed)
}

pub fn restore(Restore { backup, data }: &Restore) -> Result<bool, Stop> {
    wayside_server::restore(backup, data).map_err(Stop::failed)?;
    crate::client::print(format_args!("Restored. Start with: wayside serve --data {}", data.display())).map(|()| true)
}
