"""One made-up EKS cluster on loopback: EKS, IAM, STS, a tiny Kubernetes API, and an oracle for logins.

The oracle follows AWS's docs and the authenticator, and shares no code with the product. It is a
model, not EKS. GUARD names the binary.
"""

import fnmatch
import http.server
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
from pathlib import Path

BINARY = os.environ.get("GUARD", "aws-auth-guard")
OWN, OTHER = "111122223333", "444455556666"
MAP, BOTH, API = "CONFIG_MAP", "API_AND_CONFIG_MAP", "API"
POLICY = "arn:aws:eks::aws:cluster-access-policy/AmazonEKS"
ADMIN, EDIT, VIEW, AUTO_NODE = (f"{POLICY}{name}Policy" for name in ("ClusterAdmin", "Edit", "View", "AutoNode"))
RESERVED = ("system:", "eks:", "aws:", "amazon:", "iam:")
INSTANCE, SESSION = "system:node:{{EC2PrivateDNSName}}", "system:node:{{SessionName}}"
NODE = ["system:bootstrappers", "system:nodes"]
NODE_TYPES = {
    "EC2_LINUX": (INSTANCE, NODE),
    "EC2_WINDOWS": (INSTANCE, NODE + ["eks:kube-proxy-windows"]),
    "FARGATE_LINUX": (SESSION, NODE + ["system:node-proxier"]),
    "HYBRID_LINUX": (SESSION, NODE),
    "EC2": (SESSION, NODE),
}
# The name and labels of a running node, by what its role runs. AUTO needs an EC2 entry with AUTO_NODE.
RUNNING = {
    "EC2_LINUX": ("ip-10-0-0-{}.ec2.internal", {"kubernetes.io/os": "linux"}),
    "EC2_WINDOWS": ("ip-10-0-0-{}.ec2.internal", {"kubernetes.io/os": "windows"}),
    "HYBRID_LINUX": ("mi-{:017x}", {"kubernetes.io/os": "linux", "eks.amazonaws.com/compute-type": "hybrid"}),
    "EC2": ("i-{:017x}", {"kubernetes.io/os": "linux"}),
    "AUTO": ("i-{:017x}", {"kubernetes.io/os": "linux", "eks.amazonaws.com/compute-type": "auto"}),
}
BUILT_IN = [
    (role, "Group", group, None)
    for role, group in [
        ("cluster-admin", "system:masters"),
        ("proxy", "system:node-proxier"),
        ("windows", "eks:kube-proxy-windows"),
    ]
]
QUERIES = ("GetCallerIdentity", "GetRole", "GetUser", "ListRoles", "ListUsers")
OLD = 1_700_000_000


class Refusal(Exception):
    pass


def require(condition, message, status=400, code="InvalidParameterException"):
    if not condition:
        raise Refusal(status, code, message)


def canonical(arn):
    return f"{arn.split('/')[0]}/{arn.rsplit('/', 1)[1]}" if ":role/" in arn else arn


def change(before, after, actions=None):
    """One resource change of a plan, from two results of tf_...() or None."""
    actions = actions or [
        "create" if not before else "delete" if not after else "no-op" if before == after else "update"
    ]
    return {
        "type": (before or after)[0],
        "mode": "managed",
        "change": {
            "actions": actions,
            "before": before and before[1],
            "after": after and after[1],
            "after_unknown": {},
        },
    }


def tf_cluster(mode):
    return "aws_eks_cluster", {
        "name": "prod",
        "role_arn": f"arn:aws:iam::{OWN}:role/cluster",
        "access_config": [{"authentication_mode": mode}],
    }


def tf_entry(arn, type="STANDARD", kubernetesGroups=(), username=None, **_):
    return "aws_eks_access_entry", {
        "cluster_name": "prod",
        "principal_arn": arn,
        "type": type,
        "kubernetes_groups": list(kubernetesGroups),
        "user_name": username,
    }


def tf_policy(arn, policy, namespaces=None):
    scope = {"type": "namespace" if namespaces else "cluster", "namespaces": namespaces}
    return "aws_eks_access_policy_association", {
        "cluster_name": "prod",
        "principal_arn": arn,
        "policy_arn": policy,
        "access_scope": [scope],
    }


class World:
    def __init__(self, mode=BOTH):
        self.mode, self.creator, self.caller, self.clock = mode, None, None, OLD
        self.iam, self.entries, self.runs, self.compute = {}, {}, {}, {}  # by ARN; compute by name
        self.map = {"mapRoles": [], "mapUsers": [], "mapAccounts": []}
        self.bindings, self.nodes = [], []  # (role, kind, name, namespace), role ARNs
        self.denied, self.calls, self.hook = set(), [], lambda action, done: None
        self.auto_role, self.guard_flags, self.endpoint = None, None, URL

    def tick(self):
        self.clock += 100
        return self.clock

    def principal(self, name, path="/", kind="role", account=OWN, runs=None):
        """`runs` is the type of node that uses it, if any."""
        arn = f"arn:aws:iam::{account}:{kind}{path}{name}"
        self.iam[arn], self.runs[arn] = {"created": self.tick(), "runs": runs}, runs
        return arn

    def mapped(self, arn, username, *groups, spelt=None):
        key, field = ("mapRoles", "rolearn") if ":role/" in arn else ("mapUsers", "userarn")
        self.map[key].append({field: spelt or canonical(arn), "username": username, "groups": list(groups)})

    def entry(self, arn, type="STANDARD", groups=(), username="", policies=None):
        require(arn not in self.entries, "The access entry is already in use", 409, "ResourceInUseException")
        require(arn in self.iam, "The specified principalArn is invalid: invalid principal.")
        if type == "STANDARD":
            self.check_names(groups, username)
        else:
            require(type in NODE_TYPES and f"{OWN}:role" in arn and not groups and not username, f"bad {type} entry")
            username, groups = NODE_TYPES[type]
        default = canonical(arn).replace(":iam:", ":sts:").replace(":role/", ":assumed-role/") + "/{{SessionName}}"
        self.entries[arn] = {
            "type": type,
            "kubernetesGroups": list(groups),
            "createdAt": self.tick(),
            "policies": policies or {},
            "username": username or (default if ":role/" in arn else arn),
            "of": self.iam[arn]["created"],
        }

    @staticmethod
    def check_names(groups, username):
        lead, template, _ = username.partition("{{SessionName")
        require(not any(group.startswith(RESERVED) for group in groups), "reserved group")
        require(not username.startswith(RESERVED), "reserved username")
        require(not template or ":" in lead, "no colon")

    def switch(self, mode):
        require([MAP, BOTH, API].index(mode) == [MAP, BOTH, API].index(self.mode) + 1, "Unsupported mode update")
        self.mode = mode
        if mode == BOTH and self.creator in self.iam:
            self.entry(self.creator, policies={ADMIN: None})
        for arn, type in self.compute.values() if mode == BOTH else []:
            if arn in self.iam and arn not in self.entries:
                self.entry(arn, type)

    # The oracle.

    def login(self, arn):
        """Username, groups and policies, or None for a 401."""
        me, key, entry = self.iam[arn], canonical(arn).lower(), self.entries.get(arn)
        items = self.map["mapUsers"] + self.map["mapRoles"]
        exact = [item for item in items if item.get("rolearn", item.get("userarn", "")).lower() == key]
        sso = [
            item
            for item in items
            if "sso" in item
            and fnmatch.fnmatch(
                key, f"*:{item['sso']['accountID']}:role/awsreservedsso_{item['sso']['permissionSetName']}_*".lower()
            )
        ]
        if entry:
            found = entry["of"] == me["created"] and (entry["username"], entry["kubernetesGroups"], entry["policies"])
        elif self.mode == API:
            found = None
        elif exact or sso:
            found = ((exact or sso)[-1]["username"], (exact or sso)[-1]["groups"], {})
        elif arn.split(":")[4] in self.map["mapAccounts"]:
            found = (canonical(arn), [], {})
        else:
            found = self.mode == MAP and arn == self.creator and ("kubernetes-admin", ["system:masters"], {})
        if not found or ("{{EC2Private" in str(found[:2]) and not (me["runs"] or "").startswith("EC2")):
            return None
        values = {
            "SessionName": "pat",
            "SessionNameRaw": "pat",
            "AccountID": arn.split(":")[4],
            "EC2PrivateDNSName": "ip",
        }
        names = [found[0], *found[1]]
        for name, value in values.items():
            names = [text.replace("{{" + name + "}}", value) for text in names]
        return names[0], names[1:], found[2]

    def rights(self, arn):
        """A set of words. {"*"} is everything."""
        if not (login := self.login(arn)):
            return set()
        username, groups, policies = login
        rights = {
            f"{role}@{namespace or 'cluster'}"
            for role, kind, name, namespace in BUILT_IN + self.bindings
            if (name in groups if kind == "Group" else name == username)
        }
        rights |= {f"{policy[len(POLICY) :]}@{ns}" for policy, scope in policies.items() for ns in scope or ["cluster"]}
        rights -= set() if self.iam[arn]["runs"] == "FARGATE_LINUX" else {"proxy@cluster"}  # only Fargate needs it
        rights |= {username} if "system:nodes" in groups and username.startswith("system:node:") else set()
        return {"*"} if rights & {"cluster-admin@cluster", "ClusterAdminPolicy@cluster"} else rights | {"login"}

    def nodes_get_in(self, arn):
        username, groups, policies = self.login(arn) or ("", [], {})
        runs = self.iam[arn]["runs"]
        wanted, needs = NODE_TYPES["EC2" if runs == "AUTO" else runs]
        is_named_right = username == wanted.replace("{{SessionName}}", "pat").replace("{{EC2PrivateDNSName}}", "ip")
        return is_named_right and set(needs) <= set(groups) and (runs != "AUTO" or AUTO_NODE in policies)

    def locked_out_nodes(self):
        return {arn for arn, me in self.iam.items() if me["runs"] and not self.nodes_get_in(arn)}

    def everyones_rights(self):
        return {arn: self.rights(arn) for arn in self.iam}

    # The APIs.

    def admit(self, action):
        self.calls.append(action)
        self.hook(action, False)
        require(action not in self.denied, f"not authorized to perform: {action}", 403, "AccessDeniedException")

    def eks(self, method, parts, query, body):
        shape = "/".join("*" if index % 2 else part for index, part in enumerate(parts))
        action = {
            "GET ": "DescribeCluster",
            "POST update-config": "UpdateClusterConfig",
            "GET updates/*": "DescribeUpdate",
            "GET access-entries": "ListAccessEntries",
            "POST access-entries": "CreateAccessEntry",
            "GET access-entries/*": "DescribeAccessEntry",
            "POST access-entries/*": "UpdateAccessEntry",
            "DELETE access-entries/*": "DeleteAccessEntry",
            "GET access-entries/*/access-policies": "ListAssociatedAccessPolicies",
            "POST access-entries/*/access-policies": "AssociateAccessPolicy",
            "DELETE access-entries/*/access-policies/*": "DisassociateAccessPolicy",
            "GET node-groups": "ListNodegroups",
            "GET node-groups/*": "DescribeNodegroup",
            "GET fargate-profiles": "ListFargateProfiles",
            "GET fargate-profiles/*": "DescribeFargateProfile",
        }.get(f"{method} {shape}")
        require(action, "not authorized: the model has no such call", 403, "AccessDeniedException")
        self.admit(action)
        answer = self.act(action, *parts[1::2], at=int(query.get("nextToken", 0)), body=body)
        self.hook(action, True)
        return answer or {}

    def act(self, action, name=None, policy=None, at=0, body=None):
        entry = self.entries.get(name)
        if "Access" in action:
            require(self.mode != MAP, "The authentication mode must be API or both", 400, "InvalidRequestException")
            require(entry or not name, "The principalArn could not be found", 404, "ResourceNotFoundException")

        def named(fargate):
            return [n for n, (_, type) in self.compute.items() if (type == "FARGATE_LINUX") == fargate]

        match action:
            case "DescribeCluster":
                auto = {"enabled": True, "nodePools": ["general-purpose"], "nodeRoleArn": self.auto_role}
                return {
                    "cluster": {
                        "name": "prod",
                        "arn": f"arn:aws:eks:eu-west-1:{OWN}:cluster/prod",
                        "endpoint": self.endpoint,
                        "certificateAuthority": {"data": ""},
                        **({"computeConfig": auto} if self.auto_role else {}),
                        "accessConfig": {"authenticationMode": self.mode},
                    }
                }
            case "UpdateClusterConfig":
                self.switch(body["accessConfig"]["authenticationMode"])
                return {"update": {"id": "u", "status": "InProgress"}}
            case "DescribeUpdate":
                return {"update": {"id": "u", "status": "Successful"}}
            case "ListAccessEntries":
                more = {"nextToken": str(at + 100)} if at + 100 < len(self.entries) else {}
                return {"accessEntries": sorted(self.entries)[at : at + 100], **more}
            case "CreateAccessEntry":
                self.entry(
                    body["principalArn"],
                    body.get("type", "STANDARD"),
                    body.get("kubernetesGroups", []),
                    body.get("username", ""),
                )
            case "DescribeAccessEntry":
                return {"accessEntry": {**entry, "principalArn": name}}
            case "UpdateAccessEntry":
                require(entry["type"] == "STANDARD", "a node's entry takes no names")
                self.check_names(body.get("kubernetesGroups", []), body.get("username", ""))
                entry.update({field: body[field] for field in ("kubernetesGroups", "username") if field in body})
            case "DeleteAccessEntry":
                del self.entries[name]
            case "ListAssociatedAccessPolicies":
                return {
                    "associatedAccessPolicies": [
                        {
                            "policyArn": arn,
                            "accessScope": {"type": "namespace" if scope else "cluster", "namespaces": scope or []},
                        }
                        for arn, scope in entry["policies"].items()
                    ]
                }
            case "AssociateAccessPolicy":
                require(entry["type"] in ("STANDARD", "EC2"), "a node's entry takes no policy")
                entry["policies"][body["policyArn"]] = body["accessScope"].get("namespaces") or None
            case "DisassociateAccessPolicy":
                require(policy in entry["policies"], "no such association", 404, "ResourceNotFoundException")
                del entry["policies"][policy]
            case "ListNodegroups":
                return {"nodegroups": named(False)}
            case "ListFargateProfiles":
                return {"fargateProfileNames": named(True)}
            case "DescribeNodegroup":
                role, type = self.compute[name]
                return {
                    "nodegroup": {
                        "nodeRole": role,
                        "amiType": "WINDOWS_CORE_2022_x86_64" if "WIN" in type else "AL2_x86_64",
                    }
                }
            case "DescribeFargateProfile":
                return {"fargateProfile": {"podExecutionRoleArn": self.compute[name][0]}}

    def query(self, form):
        action, xml = form["Action"], lambda fields: "".join(f"<{k}>{v}</{k}>" for k, v in fields.items())
        require(action in QUERIES, "not authorized: the model has no such call", 403, "AccessDenied")
        self.admit(action)
        kind = "Role" if "Role" in action else "User"
        own = {
            arn.rsplit("/", 1)[1].lower(): xml(
                {
                    "Arn": arn,
                    "Path": "/",
                    f"{kind}Name": arn.rsplit("/", 1)[1],
                    f"{kind}Id": "A" * 20,
                    "CreateDate": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(me["created"])),
                }
            )
            for arn, me in self.iam.items()
            if f"{OWN}:{kind.lower()}/" in arn
        }
        if action == "GetCallerIdentity":
            session = canonical(self.caller).replace(":iam:", ":sts:").replace(":role/", ":assumed-role/") + "/pat"
            result = {"Arn": session if ":role/" in self.caller else self.caller}
        elif action.startswith("List"):
            result = {f"{kind}s": "".join(xml({"member": one}) for one in own.values()), "IsTruncated": "false"}
        else:
            require(form[f"{kind}Name"].lower() in own, "It cannot be found", 404, "NoSuchEntity")
            result = {kind: own[form[f"{kind}Name"].lower()]}
        return xml({f"{action}Response": xml({f"{action}Result": xml(result)})})

    def config_map(self):
        data = {key: "".join(f"- {json.dumps(item)}\n" for item in items) for key, items in self.map.items() if items}
        metadata = {"name": "aws-auth", "namespace": "kube-system", "resourceVersion": "1", "uid": "1"}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}

    def running(self, index, arn):
        """A Ready node of that role, and its kubelet's request."""
        pattern, labels = RUNNING[self.runs[arn]]
        name, since = pattern.format(index + 1), {"creationTimestamp": "2026-01-01T00:00:00Z"}
        session = name if name.startswith("mi-") else f"i-{index + 1:017x}"
        groups = [group for group, (role, _) in self.compute.items() if role == arn]
        group = {"eks.amazonaws.com/nodegroup": groups[-1]} if groups else {}
        node = {
            "metadata": {"name": name, "uid": name, "labels": labels | group, **since},
            "spec": {"providerID": f"aws:///eu-west-1a/{session}"},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        }
        requester = {
            "username": f"system:node:{name}",
            "groups": NODE,
            "extra": {"canonicalArn": [canonical(arn)], "sessionName": [session]},
        }
        return node, {"metadata": {"name": name, "uid": f"c{index}", **since}, "spec": requester}

    def kube(self, method, path, query, body):
        """An admin may do anything; whoever may edit kube-system may read and write the map."""
        self.hook(f"{method} {path}", False)
        login, rights, kind = self.login(self.caller), self.rights(self.caller), path.rsplit("/", 1)[1]
        require(login, "Unauthorized", 401, "Unauthorized")
        if kind == "selfsubjectreviews":
            user = {"username": login[0], "groups": login[1], "extra": {"canonicalArn": [canonical(self.caller)]}}
            return {**body, "status": {"userInfo": user}}
        edits = kind == "aws-auth" and rights & {"EditPolicy@cluster", "edit@cluster"}
        require("*" in rights or edits, f"{kind} is forbidden", 403, "Forbidden")
        if kind == "aws-auth":
            if method != "GET" and "dryRun" not in query:
                self.calls.append(("wrote the map", body))
            return self.config_map()
        bindings = [
            {
                "metadata": {"name": f"b{index}", **({"namespace": namespace} if namespace else {})},
                "roleRef": {"apiGroup": "", "kind": "ClusterRole", "name": role},
                "subjects": [{"kind": subject, "name": name}],
            }
            for index, (role, subject, name, namespace) in enumerate(BUILT_IN + self.bindings)
        ]
        guard = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "aws-auth-guard", "namespace": "guard"},
            "spec": {"template": {"spec": {"containers": [{"args": ["serve", *(self.guard_flags or ())]}]}}},
        }
        running = [self.running(index, arn) for index, arn in enumerate(self.nodes)]
        lists = {
            "deployments": [guard] * (self.guard_flags is not None),
            "clusterroles": [
                {
                    "metadata": {"name": "cluster-admin"},
                    "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}],
                }
            ],
            "clusterrolebindings": [one for one in bindings if "namespace" not in one["metadata"]],
            "rolebindings": [one for one in bindings if "namespace" in one["metadata"]],
            "nodes": [node for node, _ in running],
            "certificatesigningrequests": [request for _, request in running],
        }
        require(kind in lists, "the server could not find the requested resource", 404, "NotFound")
        return {"metadata": {"resourceVersion": "1"}, "items": lists[kind]}

    # The user's side.

    def start(self, *words, **env):
        Handler.world = self
        return subprocess.Popen(
            [BINARY, *words],
            env={**ENV, **env},
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def run(self, command, *words, **env):
        process = self.start(command, "--cluster", "prod", "--no-kubeconfig", *words, **env)
        out, err = process.communicate(timeout=400)
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    def report(self, *words):
        result = self.run(*words, "--output", "json")
        return json.loads(result.stdout) if result.stdout else None

    def plan_file(self, *changes):
        numbered = [
            {"address": f"{change['type']}.r{index}", "name": f"r{index}", **change}
            for index, change in enumerate(changes)
        ]
        (path := SCRATCH / "plan.json").write_text(json.dumps({"format_version": "1.2", "resource_changes": numbered}))
        return str(path)

    def plan(self, *changes):
        return self.report("plan", self.plan_file(*changes), "--live", "--aws")

    def plan_switch(self):
        return self.plan(change(tf_cluster(self.mode), tf_cluster(API)))

    def shell(self, script):
        """Runs printed commands through sh, with a stand-in for the AWS CLI. Stops at a refusal."""
        printed = subprocess.run(
            ["sh"],
            input='aws() { printf "%s\\0" "$@"; printf "\\1"; }\n' + script,
            text=True,
            capture_output=True,
            check=True,
            cwd=SCRATCH,
        ).stdout
        for line in printed.split("\1")[:-1]:
            (_, verb, *words), flags = line.split("\0")[:-1], {}
            for word in words:
                if word.startswith("--"):
                    values = flags.setdefault(word, [])
                else:
                    values.append(word)

            def one(flag, flags=flags):
                return flags.get(flag, [None])[0]

            scope = one("--access-scope") or ""
            body = {
                "principalArn": one("--principal-arn"),
                "type": one("--type"),
                "username": one("--username"),
                "kubernetesGroups": flags.get("--kubernetes-groups"),
                "policyArn": one("--policy-arn"),
                "accessScope": json.loads(scope) if scope.startswith("{") else {},
                **json.loads(one("--cli-input-json") or "{}"),
            }
            self.act(
                verb.title().replace("-", ""),
                None if "create" in verb else body["principalArn"],
                body["policyArn"],
                body={field: value for field, value in body.items() if value is not None},
            )


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, world = "HTTP/1.1", True, None

    def serve(self):
        url, text = (
            urllib.parse.urlsplit(self.path),
            self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(),
        )
        query, status, code = dict(urllib.parse.parse_qsl(url.query)), 200, ""
        try:
            if url.path == "/":
                answer = self.world.query(dict(urllib.parse.parse_qsl(text)))
            elif url.path.startswith("/clusters/"):
                parts = [urllib.parse.unquote(part) for part in url.path.split("/")[3:]]
                answer = json.dumps(self.world.eks(self.command, parts, query, json.loads(text or "{}")))
            else:
                answer = json.dumps(self.world.kube(self.command, url.path, query, json.loads(text or "{}")))
        except Refusal as refusal:
            status, code, message = refusal.args
            answer = json.dumps(
                {"kind": "Status", "status": "Failure", "message": message, "reason": code, "code": status}
            )
            if url.path == "/":
                answer = (
                    f"<ErrorResponse><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>"
                )
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer.encode())))
        if code:
            self.send_header("x-amzn-ErrorType", code)
        self.end_headers()
        self.wfile.write(answer.encode())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        if not isinstance(sys.exc_info()[1], OSError):  # a killed client is expected
            super().handle_error(*_)


SERVER = Server(("127.0.0.1", 0), Handler)
threading.Thread(target=SERVER.serve_forever, daemon=True).start()
URL, _FOLDER = f"http://127.0.0.1:{SERVER.server_port}", tempfile.TemporaryDirectory()
SCRATCH = Path(_FOLDER.name)
ENV = {
    "PATH": os.environ["PATH"],
    "HOME": str(SCRATCH),
    "KUBECONFIG": os.devnull,
    "AWS_ENDPOINT_URL": URL,
    "AWS_REGION": "eu-west-1",
    "AWS_DEFAULT_REGION": "eu-west-1",
    "AWS_ACCESS_KEY_ID": "none",
    "AWS_SECRET_ACCESS_KEY": "none",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}
