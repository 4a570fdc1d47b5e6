//! `check` and `show` on CloudFormation templates and CDK assemblies.
