"""The command `openstack server group update`, which Lifeboat serves."""

from __future__ import annotations

import argparse
import os
import urllib.parse
from http import HTTPStatus
from typing import TYPE_CHECKING, TypedDict

from osc_lib import exceptions
from osc_lib.cli import format_columns
from osc_lib.command import command

if TYPE_CHECKING:
    from requests import Response

MICROVERSION = "2.64"  # the first with policy and rules
POLICIES = ("affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity")
RULE = "max_server_per_host"
COLUMNS = ("id", "members", "name", "policy", "project_id", "rules", "user_id")


class Change(TypedDict, total=False):
    name: str
    policy: str
    rules: dict[str, int]
    force: bool


def parse_rule(text: str) -> dict[str, int]:
    key, _, value = (part.strip() for part in text.partition("="))
    if key != RULE or not value.isdecimal() or int(value) < 1:
        raise argparse.ArgumentTypeError(f"write {RULE}=N, with N a whole number from 1")
    return {RULE: int(value)}


def parse_url(text: str) -> str:
    """Return what goes before /os-server-groups, or "" for Nova's endpoint."""
    if not text:
        return ""
    url = urllib.parse.urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.query or url.fragment:
        raise argparse.ArgumentTypeError("write it, or OS_LIFEBOAT_URL, as https://HOST:PORT")
    return text.rstrip("/").removesuffix("/v2.1") + "/v2.1"


def change_of(args: argparse.Namespace) -> Change:
    change = Change()
    if args.name is not None:
        change["name"] = args.name
    if args.policy is not None:
        change["policy"] = args.policy
    if args.rules is not None:
        change["rules"] = args.rules
    if not change:
        raise exceptions.CommandError("nothing to change; give --name, --policy, --rule or --no-rule")
    if args.force:
        change["force"] = True
    return change


def explain(response: Response) -> str:
    """Say why an update failed. Lifeboat's faults have Nova's shape, but no request ID."""
    status = f"HTTP {response.status_code}"
    no_such_call = response.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
    if no_such_call and "X-OpenStack-Request-ID" in response.headers:
        return (
            f"Nova answered, and it cannot update server groups ({status}); "
            "give --lifeboat-url, or ask the operator to route this call to Lifeboat"
        )
    try:
        (fault,) = response.json().values()
        return f"{fault['message']} ({status})"
    except (AttributeError, KeyError, TypeError, ValueError):
        return (
            f"{response.url} answered {status}, but not as Lifeboat does; "
            "check that Lifeboat runs, and the URL or proxy that leads to it"
        )


class UpdateServerGroup(command.ShowOne):
    """Change the name, policy or rule of a server group. No server is moved."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = super().get_parser(prog_name)
        parser.add_argument("group", metavar="<server-group>", help="Server group to update (name or ID)")
        parser.add_argument("--name", metavar="<name>", help="New name")
        parser.add_argument(
            "--policy",
            metavar="<policy>",
            type=str.lower,
            choices=POLICIES,
            help="New policy: " + ", ".join(POLICIES),
        )
        rules = parser.add_mutually_exclusive_group()
        rules.add_argument(
            "--rule",
            metavar=f"{RULE}=<n>",
            dest="rules",
            type=parse_rule,
            help="Most members on one host (anti-affinity only)",
        )
        rules.add_argument("--no-rule", dest="rules", action="store_const", const={}, help="Remove the rule")
        parser.add_argument(
            "--force",
            action="store_true",
            help="Accept a hard policy that the members' present hosts break (admin only)",
        )
        parser.add_argument(
            "--lifeboat-url",
            metavar="<url>",
            type=parse_url,
            default=os.environ.get("OS_LIFEBOAT_URL", ""),
            help="Lifeboat's address, if Nova's endpoint does not route this call (Env: OS_LIFEBOAT_URL)",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[tuple[str, ...], list[object]]:
        change = change_of(parsed_args)
        compute = self.app.client_manager.sdk_connection.compute
        found = compute.find_server_group(parsed_args.group, ignore_missing=False)
        response = compute.put(
            f"{parsed_args.lifeboat_url}/os-server-groups/{found.id}",
            json={"server_group": change},
            microversion=MICROVERSION,
            raise_exc=False,
            redirect=False,  # the token would follow to any host
        )
        if response.status_code != HTTPStatus.OK:
            raise exceptions.CommandError(explain(response))
        group = response.json()["server_group"]
        group["members"] = format_columns.ListColumn(group["members"])
        group["rules"] = format_columns.DictColumn(group["rules"])
        return COLUMNS, [group[column] for column in COLUMNS]
