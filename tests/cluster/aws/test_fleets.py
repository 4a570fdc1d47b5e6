import copy
import json

import yaml


def test_each_context_uses_its_own_region_and_profile(cloud, tmp_path):
    keys = "".join(f"{name.lower()} = {value}\n" for name, value in cloud.ops.env.items())
    (tmp_path / "credentials").write_text(f"[team]\n{keys}")
    own = yaml.safe_load(cloud.kubeconfig().read_text())
    config = {"clusters": [], "users": [], "contexts": []}
    for name, region, profile in (("a", "eu-west-1", "team"), ("b", "us-east-2", "team"), ("c", "eu-west-1", "lost")):
        user = copy.deepcopy(own["users"][0]["user"])
        user["exec"]["args"] = [argument.replace("eu-west-1", region) for argument in user["exec"]["args"]]
        user["exec"]["env"] = [{"name": "AWS_PROFILE", "value": profile}]
        parts = {"cluster": own["clusters"][0]["cluster"], "user": user, "context": {"cluster": name, "user": name}}
        for kind, value in parts.items():
            config[f"{kind}s"].append({"name": name, kind: value})
    (tmp_path / "fleet").write_text(json.dumps(config))

    def command(*arguments):
        shell = {"AWS_PROFILE": "other", "AWS_REGION": "ap-south-1"}
        files = {"KUBECONFIG": str(tmp_path / "fleet"), "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials")}
        return cloud.command(None, *arguments, "--timeout=2m", **shell, **files)

    result = command("migrate", "--all-contexts", "--output=json")
    a, b, c = json.loads(result.stdout)
    assert (result.returncode, a.get("next")) == (2, "turn_on_entries"), a
    assert "us-east-2" in b["error"] and "lost" in c["error"]
    table = command("migrate", "--contexts=a")
    assert table.returncode == 1 and table.stdout.splitlines()[1].split()[:3] == ["a", "NO", "CONFIG_MAP"]
    table = command("doctor", "--contexts=a")
    assert table.returncode == 0 and table.stdout.splitlines()[1].split()[:4] == ["a", "yes", "CONFIG_MAP", "0"]
