"""EKS's part in a login: the API server's token and authorization webhooks."""

import base64
import hmac
import time
from collections.abc import Callable
from urllib.parse import parse_qsl, urlsplit

import yaml
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.aws.account import ACCOUNT, Identity
from harness.aws.eks import AccessEntry, Eks
from harness.maps import Json

PREFIX = "k8s-aws-v1."
# What follows it only makes a token new to the API server.
SERIAL_MARK = "~"


def signer(eks: Eks, token: str) -> Identity | None:
    """Checks the signature with botocore, as STS would with the header that names the cluster."""
    if not token.startswith(PREFIX):
        return None
    url = urlsplit(base64.urlsafe_b64decode(token.removeprefix(PREFIX) + "==").decode())
    query = dict(parse_qsl(url.query))
    signature, (key, _, region, service, _) = query.pop("X-Amz-Signature"), query["X-Amz-Credential"].split("/")
    identity = eks.account.identities.get(key)
    if (
        not identity
        or query["Action"] != "GetCallerIdentity"
        or query.get("X-Amz-Security-Token", "") != identity.token
    ):
        return None
    request = AWSRequest("GET", url._replace(query="").geturl(), {"x-k8s-aws-id": eks.token_name}, params=query)
    request.context["timestamp"] = query["X-Amz-Date"]
    auth = SigV4QueryAuth(Credentials(key, identity.secret), service, region)
    expected = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
    return identity if hmac.compare_digest(expected, signature) else None


def working_entry(eks: Eks, arn: str) -> AccessEntry | None:
    entry = eks.entries.get(arn)
    return entry if entry and time.time() >= entry.created + eks.entry_seconds else None


def mapping(eks: Eks, identity: Identity, read_map: Callable[[], Json]) -> tuple[str, list[str]] | None:
    if entry := working_entry(eks, identity.iam_arn):
        return (entry.username, entry.groups) if entry.unique_id == identity.unique_id else None
    if eks.mode == "API":
        return None
    data = (read_map() or {}).get("data", {})
    for key, field in (("mapRoles", "rolearn"), ("mapUsers", "userarn")):
        try:
            items = yaml.safe_load(data.get(key, "")) or []
        except yaml.YAMLError:
            continue
        for item in reversed(items):
            if item.get(field, "").lower() == identity.canonical_arn.lower():
                return item.get("username", ""), item.get("groups", [])
    is_creator = eks.mode == "CONFIG_MAP" and identity.iam_arn == eks.creator
    return ("kubernetes-admin", ["system:masters"]) if is_creator else None


def token_review(eks: Eks, review: Json, read_map: Callable[[], Json]) -> Json:
    identity = signer(eks, review["spec"]["token"].partition(SERIAL_MARK)[0])
    found = identity and mapping(eks, identity, read_map)
    if not identity or not found:
        return {**review, "status": {"authenticated": False}}

    def rendered(text: str) -> str:
        values = {
            "SessionName": identity.session,
            "AccountID": ACCOUNT,
            "EC2PrivateDNSName": f"{identity.session}.internal",
        }
        for name, value in values.items():
            text = text.replace("{{" + name + "}}", value)
        return text

    extra = {
        "arn": [identity.session_arn],
        "canonicalArn": [identity.canonical_arn],
        "principalId": [identity.unique_id],
    }
    user = {"username": rendered(found[0]), "groups": [rendered(group) for group in found[1]], "extra": extra}
    return {**review, "status": {"authenticated": True, "user": user}}


def access_review(eks: Eks, review: Json) -> Json:
    """Of the access policies, only the cluster admin's is played."""
    [unique_id] = review["spec"].get("extra", {}).get("principalId", [""])
    entries = (entry for entry in list(eks.entries.values()) if entry.unique_id == unique_id)
    scopes = [entry.policies.get(eks.admin_policy) for entry in entries if working_entry(eks, entry.principal)]
    namespace = review["spec"].get("resourceAttributes", {}).get("namespace")
    allowed = any(scope and (scope["type"] == "cluster" or namespace in scope["namespaces"]) for scope in scopes)
    return {**review, "status": {"allowed": allowed}}
