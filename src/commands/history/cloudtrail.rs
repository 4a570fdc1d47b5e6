//! The commands that find who made a change in AWS. No watcher may read CloudTrail itself.

use jiff::{SignedDuration, Timestamp};

use crate::text::shell_quoted;
use crate::typed_text::Text;

/// One lookup for EKS and one for IAM, on two lines. `cluster` is the EKS cluster's ARN, if that is known.
pub fn lookups(since: Timestamp, until: Timestamp, cluster: Option<&str>) -> Text {
    let part_of_arn = |index| cluster?.split(':').nth(index);
    // IAM is a global service, and each partition logs it in one region.
    let iam_region = match part_of_arn(1) {
        Some("aws-us-gov") => "us-gov-west-1",
        Some("aws-cn") => "cn-north-1",
        _ => "us-east-1",
    };
    let until = until
        .checked_add(SignedDuration::from_mins(1))
        .unwrap_or(until);
    let lookup = |service: &str, region: Option<&str>| {
        let region = region.map(|region| format!(" --region {}", shell_quoted(region)));
        Text::command(format!(
            "aws cloudtrail lookup-events{} --start-time {since:.0} --end-time {until:.0} \
             --lookup-attributes AttributeKey=ReadOnly,AttributeValue=false \
             --query \"Events[?EventSource=='{service}.amazonaws.com'].[EventTime,EventName,Username]\"",
            region.unwrap_or_default()
        ))
    };
    Text::join(
        [
            lookup("eks", part_of_arn(3)),
            lookup("iam", Some(iam_region)),
        ],
        "\n",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_service_is_looked_up_in_the_region_that_logs_it() {
        for (partition, region, iam_region) in [
            ("aws", "eu-west-1", "us-east-1"),
            ("aws-us-gov", "us-gov-east-1", "us-gov-west-1"),
        ] {
            let cluster = format!("arn:{partition}:eks:{region}:111122223333:cluster/prod");
            let text = lookups(Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH, Some(&cluster));
            let (eks, iam) = text.split_once('\n').unwrap();
            assert!(
                eks.contains(&format!("--region {region} ")) && eks.contains("'eks.amazonaws.com'"),
                "{eks}"
            );
            assert!(
                iam.contains(&format!("--region {iam_region} "))
                    && iam.contains("'iam.amazonaws.com'"),
                "{iam}"
            );
        }
    }
}
