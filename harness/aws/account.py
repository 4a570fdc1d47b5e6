"""IAM, STS, node groups and Fargate profiles, from moto."""

import json
import os
import socket
from dataclasses import dataclass
from pathlib import Path

from botocore.config import Config
from botocore.session import Session

from harness.maps import Json
from harness.processes import Daemon, free_port

ACCOUNT = "111122223333"
TRUST = json.dumps({"Statement": [{"Effect": "Allow", "Principal": {"AWS": ACCOUNT}, "Action": "sts:AssumeRole"}]})
# Never the user's own settings.
_NO_FILE = (None, None, os.devnull, None)
_SESSION = Session({"config_file": _NO_FILE, "credentials_file": _NO_FILE, "profile": (None, None, None, None)})


@dataclass
class Identity:
    """Whoever holds one dummy key."""

    iam_arn: str
    unique_id: str
    session_arn: str
    session: str
    key: str
    secret: str
    token: str = ""

    @property
    def canonical_arn(self) -> str:
        """As the authenticator looks it up: a role has no path."""
        head, name = self.iam_arn.split("/")[0], self.iam_arn.rsplit("/", 1)[1]
        return f"{head}/{name}" if head.endswith(":role") else self.iam_arn

    @property
    def env(self) -> dict[str, str]:
        token = {"AWS_SESSION_TOKEN": self.token} if self.token else {}
        return {"AWS_ACCESS_KEY_ID": self.key, "AWS_SECRET_ACCESS_KEY": self.secret, **token}


class Account:
    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        command = ["moto_server", "--host=127.0.0.1", f"--port={self.port}"]
        env = {"MOTO_ACCOUNT_ID": ACCOUNT, "AWS_EC2_METADATA_DISABLED": "true"}
        self.moto = Daemon(command, folder / "moto.log", env)
        self.moto.wait_for("moto", lambda: socket.create_connection(("127.0.0.1", self.port))).close()

    def start_afresh(self, region: str) -> None:
        self.region, self.partition = region, "aws-cn" if region.startswith("cn-") else "aws"
        self.identities: dict[str, Identity] = {}
        self.unique_ids: dict[str, str] = {}
        self.iam, self.sts, self.eks = (self._client(name) for name in ("iam", "sts", "eks"))

    def _client(self, service: str) -> Json:
        keys = {"aws_access_key_id": "harness", "aws_secret_access_key": "harness"}
        endpoint = f"http://127.0.0.1:{self.port}"
        return _SESSION.create_client(service, self.region, endpoint_url=endpoint, config=Config(proxies={}), **keys)

    def role(self, name: str, path: str = "/") -> str:
        role = self.iam.create_role(RoleName=name, Path=path, AssumeRolePolicyDocument=TRUST)["Role"]
        self.unique_ids[role["Arn"]] = role["RoleId"]
        return str(role["Arn"])

    def delete_role(self, arn: str) -> None:
        self.iam.delete_role(RoleName=arn.rsplit("/", 1)[1])
        del self.unique_ids[arn]

    def assume(self, arn: str, session: str = "pat") -> Identity:
        answer = self.sts.assume_role(RoleArn=arn, RoleSessionName=session)
        keys = [answer["Credentials"][name] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")]
        return self._remember(Identity(arn, self.unique_ids[arn], answer["AssumedRoleUser"]["Arn"], session, *keys))

    def user(self, name: str, path: str = "/") -> Identity:
        user = self.iam.create_user(UserName=name, Path=path)["User"]
        key = self.iam.create_access_key(UserName=name)["AccessKey"]
        arn = user["Arn"]
        self.unique_ids[arn] = user["UserId"]
        return self._remember(Identity(arn, user["UserId"], arn, "", key["AccessKeyId"], key["SecretAccessKey"]))

    def _remember(self, identity: Identity) -> Identity:
        self.identities[identity.key] = identity
        return identity
