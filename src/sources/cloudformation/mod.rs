//! Facts from CloudFormation templates and CDK assemblies.
