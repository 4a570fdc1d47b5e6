//! The Event on aws-auth that mirrors a record. It is written by hand, since kube's recorder merges
//! Events whose text differs.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use crate::aws_auth::{NAME, NAMESPACE};
use crate::kube_api::unless_outrun;
use crate::sources::kube::installation::GUARD_NAME;
use crate::store::{Occurrence, Record, RecordVerdict};
use crate::text::{clipped, shown};

/// The limit for a note in events.k8s.io, through which the same Event is also served.
const MAX_MESSAGE_BYTES: usize = 1024;

/// `occurrence` is as the store gave it back, with every replica's count.
pub async fn publish(client: &Client, occurrence: &Occurrence) -> kube::Result<()> {
    let record = &occurrence.record;
    // `kubectl describe` is for what went wrong.
    if record.verdict == RecordVerdict::Allowed {
        return Ok(());
    }
    let events: Api<Event> = Api::namespaced(client.clone(), NAMESPACE);
    let name = format!("{NAME}.{}", occurrence.name);
    let mut event = event(&name, occurrence, record);
    loop {
        let written = match events.get_opt(&name).await? {
            Some(existing) if existing.count > event.count => return Ok(()),
            Some(existing) => {
                event.metadata = existing.metadata;
                events.replace(&name, &PostParams::default(), &event).await
            }
            None => events.create(&PostParams::default(), &event).await,
        };
        if unless_outrun(written)?.is_some() {
            return Ok(());
        }
    }
}

fn event(name: &str, occurrence: &Occurrence, record: &Record) -> Event {
    let reason = match record.verdict {
        RecordVerdict::Denied => "Denied",
        RecordVerdict::Overridden => "Overridden",
        RecordVerdict::Excused => "Excused",
        RecordVerdict::Warned => "WouldBeDenied",
        RecordVerdict::Unguarded => "Unguarded",
        RecordVerdict::Allowed => "Allowed",
    };
    Event {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some("v1".to_owned()),
            kind: Some("ConfigMap".to_owned()),
            namespace: Some(NAMESPACE.to_owned()),
            name: Some(NAME.to_owned()),
            uid: occurrence.object_uid.clone(),
            ..ObjectReference::default()
        },
        type_: Some("Warning".to_owned()),
        reason: Some(reason.to_owned()),
        message: Some(message(&occurrence.name, record)),
        count: Some(i32::try_from(record.count).unwrap_or(i32::MAX)),
        first_timestamp: Some(Time(record.first_seen)),
        last_timestamp: Some(Time(record.last_seen)),
        source: Some(EventSource {
            component: Some(GUARD_NAME.to_owned()),
            host: None,
        }),
        ..Event::default()
    }
}

pub fn message(name: &str, record: &Record) -> String {
    let user = clipped(
        &shown(record.user.as_deref().unwrap_or("an unknown user")),
        200,
    );
    let first = record
        .findings
        .first()
        .map(|finding| clipped(&finding.to_string(), 600))
        .unwrap_or_default();
    let findings = match (record.findings.len() + record.omitted_findings).saturating_sub(1) {
        0 => first,
        rest => format!("{first}; and {rest} more, of {}", record.summary),
    };
    let verdict = record.verdict.name();
    let operation = &record.operation;
    let object = record
        .object
        .as_ref()
        .map(|object| format!(" of {}", clipped(&shown(object), 200)))
        .unwrap_or_default();
    clipped(
        &format!(
            "{operation}{object} by {user} was {verdict} (aws-auth-guard audit {name}): {findings}"
        ),
        MAX_MESSAGE_BYTES,
    )
}
