//! Posting a message, signed as Standard Webhooks has it, to an address that the server may call.

use std::net::IpAddr;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ipnet::IpNet;
use ring::hmac;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use wayside_store::Message;

use super::Failure;
use crate::config::{Network, Webhooks};
use crate::connect::sink::Parts;
use crate::machine::subscriptions::Subscription;
use crate::problem::{Problem, Result};
use crate::queues::message_json;

const PREFIX: &str = "whsec_";

/// Loopback, private, shared, link-local, reserved and multicast ranges, and those that wrap an IPv4 address.
const NOT_PUBLIC: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
    192.168.0.0/16 198.18.0.0/15 224.0.0.0/3 ::/3 2001::/32 2002::/16 4000::/2 8000::/1";

fn may_call(address: IpAddr, allowed: &[Network]) -> bool {
    static CLOSED: LazyLock<Vec<IpNet>> = LazyLock::new(|| NOT_PUBLIC.split(' ').flat_map(str::parse).collect());
    let address = address.to_canonical();
    allowed.iter().any(|network| network.0.contains(&address)) || !CLOSED.iter().any(|closed| closed.contains(&address))
}

fn closed(host: &str) -> String {
    format!("`{host}` is not a public address; an admin can allow it with --allow-webhook, or `allow` under [webhooks]")
}

/// It judges the very addresses that are then connected to, so a name cannot be one thing now and another then.
#[derive(Debug)]
struct Guard(Vec<Network>);

impl Resolver for Guard {
    fn resolve(
        &self,
        uri: &Uri,
        config: &ureq::config::Config,
        timeout: NextTimeout,
    ) -> std::result::Result<ResolvedSocketAddrs, ureq::Error> {
        let (found, mut open) = (DefaultResolver::default().resolve(uri, config, timeout)?, self.empty());
        found.iter().filter(|address| may_call(address.ip(), &self.0)).for_each(|address| open.push(*address));
        if open.is_empty() {
            Err(std::io::Error::other(closed(uri.host().unwrap_or_default())).into())
        } else {
            Ok(open)
        }
    }
}

/// Refuses at once what could never be called. A name that is not known yet may be later. It blocks.
pub fn check(settings: &Webhooks, url: &str) -> Result<()> {
    let uri = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    let host = uri.as_ref().and_then(Uri::host).filter(|host| !host.is_empty());
    let host = host.ok_or_else(|| Problem::invalid("a webhook's `url` is like https://example.org/hook"))?;
    let found = std::net::ToSocketAddrs::to_socket_addrs(&(host.trim_matches(['[', ']']), 0));
    match found.is_ok_and(|mut found| !found.any(|address| may_call(address.ip(), &settings.allow))) {
        true => Err(Problem::forbidden(closed(host))),
        false => Ok(()),
    }
}

fn key(secret: &str) -> Option<Vec<u8>> {
    STANDARD.decode(secret.strip_prefix(PREFIX)?).ok().filter(|key| key.len() >= 24)
}

pub fn secret(given: Option<String>) -> Result<String> {
    let secret = given.unwrap_or_else(|| format!("{PREFIX}{}", STANDARD.encode(crate::secret::random::<32>())));
    let wrong = || Problem::invalid("a `secret` is `whsec_` and 24 or more bytes in Base64; leave it out to get one");
    key(&secret).map(|_| secret).ok_or_else(wrong)
}

pub struct Caller<'a> {
    agent: ureq::Agent,
    url: &'a str,
    key: hmac::Key,
}

impl<'a> Caller<'a> {
    pub fn new(settings: &Webhooks, url: &'a str, secret: &str) -> Caller<'a> {
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(settings.timeout.duration()))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .user_agent(concat!("wayside/", env!("CARGO_PKG_VERSION")));
        let agent = ureq::Agent::with_parts(config.build(), DefaultConnector::default(), Guard(settings.allow.clone()));
        Caller { agent, url, key: hmac::Key::new(hmac::HMAC_SHA256, &key(secret).unwrap_or_default()) }
    }

    pub fn post(&self, subscription: &Subscription, message: &Message) -> std::result::Result<(), Failure> {
        let body = match Parts::of(&message.body) {
            Ok(parts) if subscription.unicorn.is_some() => parts.row.get().into(),
            _ => message_json(&Message { error: None, body: message.body.clone(), ..*message }),
        };
        let (id, seconds) = (format!("{}_{}", subscription.id, message.id), crate::units::now_ms() / 1000);
        let signature = STANDARD.encode(hmac::sign(&self.key, format!("{id}.{seconds}.{body}").as_bytes()));
        let request = self.agent.post(self.url).content_type("application/json").header("webhook-id", id);
        let request =
            request.header("webhook-timestamp", seconds).header("webhook-signature", format!("v1,{signature}"));
        let mut answer = request.send(body).map_err(|error| Failure { reason: error.to_string(), is_final: false })?;
        // Only a connection whose answer has been read can be used again.
        let _ = answer.body_mut().with_config().limit(64 << 10).read_to_vec();
        match answer.status().as_u16() {
            200..300 => Ok(()),
            status => {
                Err(Failure { reason: format!("the answer was {status}"), is_final: matches!(status, 400 | 413 | 422) })
            }
        }
    }
}

#[test]
fn only_public_and_allowed_addresses_may_be_called() {
    let judge = |addresses: &str, allowed: &[Network]| -> Vec<bool> {
        addresses.split(' ').map(|address| may_call(address.parse().unwrap(), allowed)).collect()
    };
    let inside = "127.0.0.1 10.1.2.3 172.31.0.1 192.168.1.1 169.254.0.1 100.64.0.1 0.0.0.0 255.255.255.255 \
                  ::1 :: fe80::1 fd00::1 ff02::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:7f00:1::";
    assert_eq!(judge(inside, &[]), [false; 16]);
    assert_eq!(judge("203.0.113.7 2001:db8::1 ::ffff:203.0.113.7", &[]), [true; 3]);
    assert_eq!(judge("10.1.2.3 ::ffff:10.1.2.3 10.2.0.1", &["10.1.0.0/16".parse().unwrap()]), [true, true, false]);
}
