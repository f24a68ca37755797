"""The accounts and organizational units of an AWS organization."""

from typing import TYPE_CHECKING

from crossboot.clients.aws.session import AwsSession, Service

if TYPE_CHECKING:
    from types_boto3_organizations import OrganizationsClient

ORGANIZATIONS: Service[OrganizationsClient] = Service("organizations")


def list_descendant_accounts(aws: AwsSession, parent_id: str) -> list[str]:
    """Return the ids of the active accounts under `parent_id`, at any depth."""
    with aws.use_client(ORGANIZATIONS) as client:
        account_paginator = client.get_paginator("list_accounts_for_parent")
        account_ids = [
            account["Id"]
            for page in account_paginator.paginate(ParentId=parent_id)
            for account in page["Accounts"]
            if account.get("State", account.get("Status")) == "ACTIVE"
        ]
        unit_paginator = client.get_paginator("list_organizational_units_for_parent")
        unit_ids = [
            unit["Id"]
            for page in unit_paginator.paginate(ParentId=parent_id)
            for unit in page["OrganizationalUnits"]
        ]
    for unit_id in unit_ids:
        account_ids += list_descendant_accounts(aws, unit_id)
    return account_ids


def list_ancestor_units(aws: AwsSession, account_id: str) -> list[str]:
    """Return the ids of the organizational units above `account_id`, ending with the root."""
    ancestor_ids = [account_id]
    with aws.use_client(ORGANIZATIONS) as client:
        while not ancestor_ids[-1].startswith("r-"):
            [parent] = client.list_parents(ChildId=ancestor_ids[-1])["Parents"]
            ancestor_ids.append(parent["Id"])
    return ancestor_ids[1:]
