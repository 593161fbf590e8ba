//! Writes the server's measurements in Prometheus's text format.

use std::fmt;

use ackq_core::{
    Latencies, Priority, QueueStats, ScheduleCounts, Settings, SubscriptionState, SubscriptionStatus, Use,
};
use ackq_service::Measurements;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;

/// A name, a description, a type, and how to read the value.
type Metric<T> = (&'static str, &'static str, MetricType, fn(&T) -> Option<u64>);

const OF_QUEUES: [Metric<QueueStats>; 9] = [
    ("queue_oldest_age_seconds", "The age of the oldest message; 0 when there is none.", Gauge, |stats| {
        stats.oldest_age_seconds.or(Some(0))
    }),
    (
        "queue_oldest_ready_age_seconds",
        "The longest that a message has been ready; 0 when none is.",
        Gauge,
        |stats| stats.oldest_ready_age_seconds.or(Some(0)),
    ),
    ("queue_readers", "A broadcast queue's live readers.", Gauge, |stats| stats.readers.map(u64::from)),
    ("queue_active_groups", "Groups with a message ready or in flight.", Gauge, |stats| {
        Some(stats.lineup?.active_groups)
    }),
    ("queue_keyed_messages", "Messages that hold a key.", Gauge, |stats| Some(stats.lineup?.keyed)),
    ("queue_sent", "Messages sent, copied or forwarded to the queue.", Counter, |stats| {
        Some(stats.totals.sent)
    }),
    ("queue_acknowledged", "Messages acknowledged.", Counter, |stats| Some(stats.totals.acknowledged)),
    ("queue_dead_lettered", "Messages moved to the dead-letter queue.", Counter, |stats| {
        Some(stats.totals.dead_lettered)
    }),
    ("queue_expired", "Messages removed by retention.", Counter, |stats| Some(stats.expired)),
];

const OF_SETTINGS: [Metric<Settings>; 2] = [
    ("queue_max_in_flight", "The cap on the queue's messages in flight.", Gauge, |settings| {
        settings.max_in_flight.map(u64::from)
    }),
    ("queue_max_in_flight_per_group", "The cap on each group's messages in flight.", Gauge, |settings| {
        settings.max_in_flight_per_group.map(u64::from)
    }),
];

/// As labels, from the lowest.
const PRIORITIES: [&str; 9] = ["1", "2", "3", "4", "5", "6", "7", "8", "9"];

const OF_SUBSCRIPTIONS: [Metric<SubscriptionStatus>; 8] = [
    ("subscription_backlog", "Messages still to be delivered.", Gauge, |status| Some(status.backlog)),
    ("subscription_dead_letters", "Messages in its dead-letter queue.", Gauge, |status| {
        Some(status.dead_letters)
    }),
    ("subscription_down", "1 while it waits for its target.", Gauge, |status| {
        Some((status.state == SubscriptionState::Down).into())
    }),
    ("subscription_paused", "1 while it is paused.", Gauge, |status| {
        Some((status.state == SubscriptionState::Paused).into())
    }),
    ("subscription_pending", "1 while it waits to be confirmed.", Gauge, |status| {
        Some((status.state == SubscriptionState::Pending).into())
    }),
    ("subscription_delivered", "Messages delivered.", Counter, |status| Some(status.delivered)),
    ("subscription_failed", "Attempts that failed.", Counter, |status| Some(status.failed)),
    ("subscription_passed_over", "Messages that its filter did not take.", Counter, |status| {
        Some(status.passed_over)
    }),
];

pub(super) fn encode(measurements: Measurements) -> String {
    let (mut registry, mut text) = (Registry::with_prefix("ackq"), String::new());
    registry.register_collector(Box::new(Exposition(measurements)));
    prometheus_text::encode(&mut text, &registry).expect("writing to a string cannot fail");
    text
}

#[derive(Debug)]
struct Exposition(Measurements);

impl Collector for Exposition {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        self.encode_queues(&mut encoder)?;
        self.encode_subscriptions(&mut encoder)?;
        self.encode_limits(&mut encoder)?;
        self.encode_budgets(&mut encoder)?;
        self.encode_server(&mut encoder)
    }
}

impl Exposition {
    fn encode_queues(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let all = self.0.projects.iter().flat_map(|project| &project.queues).map(|(queue, stats)| {
            ([("project", queue.project.as_str()), ("queue", queue.name.as_str())], queue, stats)
        });
        let queues = all.clone().map(|(labels, _, stats)| (labels, stats));
        let depths = queues.clone().flat_map(|([project, queue], QueueStats { counts, damaged, .. })| {
            [
                ("ready", counts.ready),
                ("in_flight", counts.in_flight),
                ("delayed", counts.delayed),
                ("damaged", *damaged),
            ]
            .map(|(state, count)| ([project, queue, ("state", state)], count))
        });
        family(encoder, "queue_messages", "Messages in the queue, by state.", Gauge, depths)?;
        // Nine series for every queue would be mostly zeros, so only the default priority is always there.
        let lineups =
            queues.clone().filter_map(|(labels, stats)| Some((labels, stats.lineup?.ready_by_priority)));
        let levels = lineups.flat_map(|([project, queue], ready)| {
            let shown = Priority::all()
                .rev()
                .zip(PRIORITIES)
                .filter(move |(level, _)| level.is_default() || ready[*level] > 0);
            shown.map(move |(level, name)| ([project, queue, ("priority", name)], ready[level]))
        });
        family(encoder, "queue_ready_messages", "Ready messages, by priority.", Gauge, levels)?;
        let scheduled = queues.clone().filter(|(_, stats)| stats.schedules.total > 0);
        let schedules = scheduled.flat_map(|([project, queue], stats)| {
            let ScheduleCounts { total, paused, failing } = stats.schedules;
            [("active", total.saturating_sub(paused + failing)), ("paused", paused), ("failing", failing)]
                .map(|(state, count)| ([project, queue, ("state", state)], count))
        });
        family(encoder, "queue_schedules", "The queue's schedules, by state.", Gauge, schedules)?;
        families(encoder, &OF_SETTINGS, all.map(|(labels, queue, _)| (labels, &queue.settings)))?;
        families(encoder, &OF_QUEUES, queues)
    }

    fn encode_subscriptions(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let subscriptions = self.0.projects.iter().flat_map(|project| {
            project.subscriptions.iter().map(|subscription| {
                let labels = [
                    ("project", project.name.as_str()),
                    ("queue", subscription.queue.as_str()),
                    ("subscription", subscription.name.as_str()),
                ];
                (labels, &subscription.status)
            })
        });
        families(encoder, &OF_SUBSCRIPTIONS, subscriptions)
    }

    fn encode_limits(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let limits = self.0.projects.iter().flat_map(|project| {
            project
                .limits
                .iter()
                .map(|line| ([("project", project.name.as_str()), ("limit", line.name.name())], line))
        });
        let metrics: [Metric<ackq_core::LimitUse>; 2] = [
            ("project_limit", "Each limit that is not unlimited.", Gauge, |line| line.limit),
            ("project_usage", "How much of each limit is in use.", Gauge, |line| Some(line.used)),
        ];
        families(encoder, &metrics, limits)?;
        let refused = self.0.projects.iter().flat_map(|project| {
            project
                .refused
                .map(|(rate, calls)| ([("project", project.name.as_str()), ("limit", rate.name())], calls))
        });
        family(encoder, "project_rate_limited", "Calls refused by a rate.", Counter, refused)
    }

    fn encode_budgets(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let shares = self.0.projects.iter().flat_map(|project| {
            let labels = |budget| [("project", project.name.as_str()), ("budget", budget)];
            project.budgets.iter().map(move |(budget, share)| (labels(*budget), share))
        });
        let of_projects: [Metric<Use>; 2] = [
            ("project_budget_allowance", "How much of each budget it may have now.", Gauge, |share| {
                Some(share.most)
            }),
            ("project_budget_used", "How much of each budget it has.", Gauge, |share| Some(share.used)),
        ];
        families(encoder, &of_projects, shares)?;
        let Some(server) = &self.0.server else { return Ok(()) };
        let of_server: [Metric<Use>; 2] = [
            ("budget_capacity", "The size of each budget.", Gauge, |whole| Some(whole.most)),
            ("budget_used", "How much of each budget is in use.", Gauge, |whole| Some(whole.used)),
        ];
        families(
            encoder,
            &of_server,
            server.budgets.iter().map(|(budget, whole)| ([("budget", *budget)], whole)),
        )
    }

    fn encode_server(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let Some(server) = &self.0.server else { return Ok(()) };
        let store = server.store.as_ref();
        let unconverted = store.and_then(|store| store.unconverted_bytes);
        let index = store.and_then(|store| store.index);
        let (disk_bytes, is_full) = store.map(|store| (store.disk_bytes, store.is_full.into())).unzip();
        for (name, help, kind, value) in [
            (
                "memory_limit_bytes",
                "The limit that the budgets are parts of.",
                Gauge,
                Some(server.memory_limit_bytes),
            ),
            (
                "store_ready",
                "0 while the store is stalled, away or frozen.",
                Gauge,
                Some(server.is_store_ready.into()),
            ),
            ("store_disk_bytes", "The space that the store takes up.", Gauge, disk_bytes),
            ("store_full", "1 while sends are refused for lack of space.", Gauge, is_full),
            (
                "store_index_disk_bytes",
                "The part of the index that is kept on disk.",
                Gauge,
                index.map(|index| index.disk_bytes),
            ),
            (
                "store_index_reads",
                "How often a part of that was read back.",
                Counter,
                index.map(|index| index.reads),
            ),
            (
                "store_encrypted",
                "1 if the server has an encryption key.",
                Gauge,
                store.map(|_| unconverted.is_some().into()),
            ),
            (
                "store_unconverted_bytes",
                "What is yet to be encrypted with the present key.",
                Gauge,
                unconverted,
            ),
            ("wrong_tokens", "Requests with a wrong token or signature.", Counter, Some(server.wrong_tokens)),
        ] {
            if let Some(value) = value {
                sample(encoder.encode_descriptor(name, help, None, kind)?, kind, value)?;
            }
        }
        if let Some(store) = store {
            let help = "How long it took to make changes durable.";
            histogram(
                encoder.encode_descriptor("store_sync_duration_seconds", help, None, Histogram)?,
                &store.syncs,
            )?;
        }

        let help = "How long requests took, with any long poll's wait.";
        let mut requests = encoder.encode_descriptor("request_duration_seconds", help, None, Histogram)?;
        server.requests.iter().try_for_each(|(protocol, operation, times)| {
            histogram(requests.encode_family(&[("protocol", *protocol), ("operation", *operation)])?, times)
        })
    }
}

type Labels<'a, const N: usize> = [(&'a str, &'a str); N];

fn families<'a, T: 'a, const N: usize>(
    encoder: &mut DescriptorEncoder,
    metrics: &[Metric<T>],
    subjects: impl Iterator<Item = (Labels<'a, N>, &'a T)> + Clone,
) -> fmt::Result {
    metrics.iter().try_for_each(|&(name, help, kind, read)| {
        let samples = subjects.clone().filter_map(|(labels, subject)| Some((labels, read(subject)?)));
        family(encoder, name, help, kind, samples)
    })
}

fn family<'a, const N: usize>(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    kind: MetricType,
    mut samples: impl Iterator<Item = (Labels<'a, N>, u64)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, kind)?;
    samples.try_for_each(|(labels, value)| sample(family.encode_family(&labels)?, kind, value))
}

fn sample(mut encoder: MetricEncoder, kind: MetricType, value: u64) -> fmt::Result {
    match kind {
        Counter => encoder.encode_counter::<NoLabelSet, _, u64>(&value, None),
        _ => encoder.encode_gauge(&value),
    }
}

fn histogram(mut encoder: MetricEncoder, times: &Latencies) -> fmt::Result {
    let bucket = |&(bound, count): &(Option<std::time::Duration>, u64)| {
        (bound.map_or(f64::INFINITY, |bound| bound.as_secs_f64()), count)
    };
    let buckets: Vec<_> = times.buckets.iter().map(bucket).collect();
    encoder.encode_histogram::<NoLabelSet>(times.sum.as_secs_f64(), times.count(), &buckets, None)
}
