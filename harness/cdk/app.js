// Synthesizes one CDK app for each name in a JSON object, into a folder of that name.
// Usage: node app.js '{"main.out": {}, "cdk.out": {"ops": false}}'
const cdk = require("aws-cdk-lib");
const { aws_eks: eks, aws_eks_v2: eksV2, aws_iam: iam, aws_lambda: lambda } = cdk;

const env = { account: "111122223333", region: "eu-west-1" };
const defaults = {
  ops: true, // Ops is an admin by aws-auth, in a nested stack.
  sre: true, // A role from another stack is an admin there too.
  sreName: undefined,
  viewer: false,
  clusterId: "Cluster",
  entryId: "SreAccess", // The same role's access entry, in a stack that uses aws-eks-v2.
  pathMetadata: true, // The cdk command turns this on, and a bare synth() does not.
};

function role(scope, id, props) {
  return new iam.Role(scope, id, { assumedBy: new iam.AccountRootPrincipal(), ...props });
}

function clusterWithMap(stack, sre, options) {
  const nested = new cdk.NestedStack(stack, "Platform");
  const layer = `arn:aws:lambda:${env.region}:${env.account}:layer:kubectl:1`;
  const cluster = new eks.Cluster(nested, options.clusterId, {
    version: eks.KubernetesVersion.V1_33,
    kubectlLayer: lambda.LayerVersion.fromLayerVersionArn(nested, "Kubectl", layer),
    mastersRole: role(nested, "Admin"),
  });
  cluster.addFargateProfile("Jobs", { selectors: [{ namespace: "jobs" }] });

  // CDK maps only roles of the cluster's own stack, so any other is imported by its ARN.
  const imported = (id, other) => iam.Role.fromRoleArn(nested, id, other.roleArn);
  const ops = role(stack, "Ops");
  if (options.ops) cluster.awsAuth.addMastersRole(imported("Ops", ops));
  if (options.sre) cluster.awsAuth.addMastersRole(imported("Sre", sre));
  if (options.viewer) cluster.awsAuth.addRoleMapping(role(nested, "Viewer"), { groups: ["viewers"] });
}

function clusterWithEntries(stack, sre, options) {
  const cluster = new eksV2.Cluster(stack, "Cluster", {
    version: eksV2.KubernetesVersion.V1_33,
    mastersRole: role(stack, "Owner"),
  });
  cluster.grantClusterAdmin(options.entryId, sre.roleArn);
}

for (const [outdir, changes] of Object.entries(JSON.parse(process.argv[2]))) {
  const options = { ...defaults, ...changes };
  const app = new cdk.App({
    outdir,
    analyticsReporting: false,
    context: { "aws:cdk:enable-path-metadata": options.pathMetadata, "aws:cdk:disable-asset-staging": true },
  });
  const stage = new cdk.Stage(app, "Prod", { env });
  const sre = role(new cdk.Stack(stage, "Roles"), "Sre", { roleName: options.sreName });
  clusterWithMap(new cdk.Stack(stage, "Eks"), sre, options);
  clusterWithEntries(new cdk.Stack(stage, "Batch"), sre, options);
  app.synth();
}
