//! Metrics, in the text format of Prometheus.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use axum::extract::State;
use axum::response::IntoResponse;

use super::routing::{Routes, routes};
use crate::connect::health;
use crate::machine::Machine;
use crate::machine::accounts::Role;
use crate::machine::links::queue_of;
use crate::machine::subscriptions::{Delivery, inbox};
use crate::problem::Result;
use crate::service::{Caller, Service};
use crate::units::now_ms;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(metrics))
}

/// The text of each metric, by its name. One whose name ends in `_total` is a counter.
#[derive(Default)]
struct Metrics(BTreeMap<&'static str, String>);

impl Metrics {
    fn add(&mut self, name: &'static str, help: &str, labels: &[(&str, &str)], value: impl Display) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let head = || format!("# HELP wayside_{name} {help}\n# TYPE wayside_{name} {kind}\n");
        let escaped = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels: Vec<_> = labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escaped(text))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.0.entry(name).or_insert_with(head), "wayside_{name}{labels} {value}");
    }

    fn add_machine(&mut self, machine: &Machine) -> Result<()> {
        for space in machine.spaces() {
            for statement in space.engine.statements() {
                let (usage, faults) = (space.engine.usage(statement.id)?, space.faults(statement));
                // A declaration that does no work.
                if statement.schema.is_none() && usage.events_in == 0 {
                    continue;
                }
                let labels = &[("space", &*space.name), ("module", &statement.module), ("statement", &statement.name)];
                self.add("statement_events_in_total", "Events that have passed its filters.", labels, usage.events_in);
                self.add("statement_rows_out_total", "Rows that it has given or inserted.", labels, usage.rows_out);
                self.add("statement_seconds_total", "Its run time, by sampling.", labels, usage.time_ns as f64 / 1e9);
                self.add("statement_state_rows", "Rows, groups and partial matches held.", labels, usage.state_rows);
                self.add("statement_faults_total", "Run-time errors.", labels, faults.map_or(0, |faults| faults.count));
            }
            for (name, counts) in &space.repository.counts {
                let labels = &[("space", &*space.name), ("type", name)];
                self.add("events_accepted_total", "Published events that have been stored.", labels, counts.accepted);
                self.add("events_refused_total", "Records that have been refused.", labels, counts.refused);
                self.add("events_late_total", "Accepted events that came late.", labels, counts.late);
            }
        }
        for (name, link) in &machine.state.links {
            self.add("link_events_sent_total", "Events that have left over it.", &[("link", name)], link.sent);
            self.add("link_events_received_total", "Events that have come over it.", &[("link", name)], link.received);
        }
        for (worker, events) in machine.space("").engine.handled().iter().enumerate() {
            let help = "Events that it has handled since the rules were last spread.";
            self.add("worker_events_total", help, &[("worker", &worker.to_string())], events);
        }
        let clock = machine.clock();
        self.add("clock_seconds", "The rules' time.", &[], machine.now_ms() as f64 / 1e3);
        self.add("events_held", "Events that wait to be put in order.", &[], clock.held);
        self.add("events_disbelieved_total", "Events whose time has not moved the clock.", &[], clock.disbelieved);
        Ok(())
    }

    fn add_service(&mut self, service: &Service) {
        let (meters, get) = (&service.meters, |meter: &AtomicU64| meter.load(Ordering::Relaxed));
        self.add("commits_total", "Transactions that have been synced.", &[], get(&meters.commits));
        self.add("commit_seconds_total", "The time that they took.", &[], get(&meters.commit_ns) as f64 / 1e9);
        self.add(
            "snapshot_seconds",
            "The time that the last snapshot took.",
            &[],
            get(&meters.snapshot_ns) as f64 / 1e9,
        );
        self.add("disk_free_bytes", "The room on the data folder's disk.", &[], get(&meters.free_bytes));
        self.add("ready", "Whether events are taken.", &[], u8::from(service.is_ready()));
        for name in service.view().connectors.keys() {
            let (health, labels) = (service.monitors.health(name), &[("connector", &**name)]);
            self.add(
                "connector_up",
                "Whether it is connected.",
                labels,
                u8::from(health.state == health::State::Connected),
            );
            self.add("connector_messages_total", "Messages taken or sent.", labels, health.messages);
            self.add("connector_failures_total", "How often it has had to connect again.", labels, health.failures);
        }
        for name in service.view().links.keys() {
            let is_up = service.monitors.health(&queue_of(name)).state == health::State::Connected;
            self.add("link_up", "Whether it is connected.", &[("link", name)], u8::from(is_up));
        }
        for (digit, count) in meters.answers.iter().enumerate().skip(2) {
            self.add("http_answers_total", "Answers to requests.", &[("status", &format!("{digit}xx"))], get(count));
        }
    }
}

/// Get the metrics
#[utoipa::path(get, path = "/metrics", responses((status = 200, content_type = "text/plain", body = String)))]
async fn metrics(State(service): State<Service>, caller: Caller) -> Result<impl IntoResponse> {
    caller.require(&[Role::Monitor])?;
    let found = service.ask(|machine| {
        let mut metrics = Metrics::default();
        metrics.add_machine(machine)?;
        let queues = machine.state.subscriptions.values().map(|one| match one.delivery {
            Delivery::Inbox => (inbox(&one.user), one.user.clone()),
            _ => (one.queue().into(), one.user.clone()),
        });
        Ok((metrics, queues.collect::<BTreeMap<_, _>>()))
    });
    let (mut metrics, queues) = found.await?;
    metrics.add_service(&service);
    let text = service.read(move |db| {
        for (queue, user) in &queues {
            let (backlog, labels) = (db.backlog(queue)?, &[("queue", &**queue), ("user", user)]);
            let age_s = backlog.oldest_ms.map_or(0.0, |oldest_ms| (now_ms() - oldest_ms).max(0) as f64 / 1e3);
            metrics.add("queue_depth", "Messages that have not been acknowledged.", labels, backlog.pending);
            metrics.add("queue_age_seconds", "The age of the oldest of them.", labels, age_s);
            metrics.add("queue_dead_letters", "Messages that could not be pushed.", labels, backlog.dead);
        }
        metrics.add("history_bytes", "The size of the stored events.", &[], db.history_bytes()?);
        Ok(metrics.0.into_values().collect::<String>())
    });
    Ok(([("content-type", "text/plain; version=0.0.4; charset=utf-8")], text.await?))
}
