import pytest
import urllib3

from crossboot_sandbox.console.server import FakeConsole

CREATE_CLUSTER = (
    "mutation($attributes: ClusterAttributes!) { createCluster(attributes: $attributes) { id } }"
)
UPDATE_CLUSTER = """mutation($id: ID!, $attributes: ClusterUpdateAttributes!) {
  updateCluster(id: $id, attributes: $attributes) { id }
}"""
DETACH_CLUSTER = "mutation($id: ID!) { detachCluster(id: $id) { id } }"
DELETE_CLUSTER = "mutation($id: ID!) { deleteCluster(id: $id) { id } }"
PING_CLUSTER = "mutation { pingCluster(attributes: {}) { id } }"
GET_CLUSTER = '{ cluster(handle: "prod") { metadata installed healthy deployToken } }'


@pytest.fixture(scope="module")
def server():
    with FakeConsole(b"chart") as console:
        yield console


@pytest.fixture
def console(server):
    server.reset_state()
    return server


def send_query(console, query, authorization=None, path="/gql", **variables):
    return urllib3.request(
        "POST",
        console.url + path,
        json={"query": query, "variables": variables},
        headers={"Authorization": authorization or f"Token {console.token}"},
        retries=False,
    )


def get_error_messages(response):
    assert response.status == 200
    return [error["message"] for error in response.json().get("errors", [])]


def create_cluster(console, name="prod", **attributes):
    assert (
        get_error_messages(
            send_query(console, CREATE_CLUSTER, attributes={"name": name, **attributes})
        )
        == []
    )
    return console.get_cluster(name)


def test_only_the_token_authorization_scheme_authenticates(console):
    assert get_error_messages(send_query(console, "{ me { id } }")) == []
    for header in (f"token {console.token}", f"Token  {console.token}", "Token console-revoked"):
        assert get_error_messages(send_query(console, "{ me { id } }", header)) == [
            "unauthenticated"
        ]
    assert send_query(console, "{ me { id } }", f"Bearer {console.token}").status == 401


def test_names_require_lowercase_letters_and_handles_are_unique(console):
    for name in ("prod", "a-b", "Prod_EKS"):
        create_cluster(console, name)
    for name in ("PROD", "k8s", "a1", "EKS-01"):
        response = send_query(console, CREATE_CLUSTER, attributes={"name": name})
        assert get_error_messages(response) == ["name name must be a valid kubernetes name"]
    assert get_error_messages(send_query(console, CREATE_CLUSTER, attributes={"name": "prod"})) == [
        "handle has already been taken"
    ]


def test_metadata_is_sent_as_a_json_string_and_returned_as_an_object(console):
    assert get_error_messages(
        send_query(console, CREATE_CLUSTER, attributes={"name": "prod", "metadata": {"a": 1}})
    )
    create_cluster(console, metadata='{"a": 1}')
    assert send_query(console, GET_CLUSTER).json()["data"]["cluster"]["metadata"] == {"a": 1}


def test_blank_tag_fails_with_no_message(console):
    response = send_query(
        console, CREATE_CLUSTER, attributes={"name": "prod", "tags": [{"name": "a", "value": " "}]}
    )
    assert (response.json(), console.clusters) == ({"data": {"createCluster": None}}, [])


def test_update_replaces_lists_and_can_revoke_the_callers_write_access(console):
    cluster = create_cluster(console, tags=[{"name": "a", "value": "1"}])
    update = {
        "tags": [{"name": "b", "value": "2"}],
        "readBindings": [{"userId": console.service_account.id}],
        "writeBindings": [{"groupId": console.add_group("sre").id}],
    }
    send_query(console, UPDATE_CLUSTER, id=cluster.id, attributes=update)
    assert cluster.tags == {"b": "2"}
    response = send_query(console, GET_CLUSTER)
    assert (
        get_error_messages(response)
        == get_error_messages(send_query(console, DETACH_CLUSTER, id=cluster.id))
        == ["forbidden"]
    )
    assert response.json()["data"]["cluster"]["installed"] is False


def test_clusters_of_other_users_are_forbidden_and_omitted_from_lists(console):
    assert get_error_messages(send_query(console, GET_CLUSTER)) == ["could not find resource"]
    console.add_cluster("prod", tags={"a": "1"})
    assert get_error_messages(send_query(console, GET_CLUSTER)) == ["forbidden"]
    create_cluster(console, "untagged")
    for name in ("two", "one"):
        create_cluster(console, name, tags=[{"name": "a", "value": "1"}])
    query = """query($after: String) {
      clusters(first: 1, after: $after, tag: {name: "a", value: "1"}) {
        edges { node { name } } pageInfo { hasNextPage endCursor }
      }
    }"""
    first_page = send_query(console, query).json()["data"]["clusters"]
    second_page = send_query(console, query, after=first_page["pageInfo"]["endCursor"]).json()[
        "data"
    ]["clusters"]
    assert [
        (page["edges"][0]["node"]["name"], page["pageInfo"]["hasNextPage"])
        for page in (first_page, second_page)
    ] == [("one", True), ("two", False)]


def test_delete_waits_for_services_and_detach_does_not(console):
    cluster = create_cluster(console, protect=True)
    messages = get_error_messages(send_query(console, DETACH_CLUSTER, id=cluster.id))
    assert messages == ["this cluster has deletion protection enabled"]
    cluster.protect, cluster.service_count = False, 1
    send_query(console, DELETE_CLUSTER, id=cluster.id)
    assert get_error_messages(send_query(console, GET_CLUSTER)) == ["cluster deleting"]
    assert get_error_messages(send_query(console, DETACH_CLUSTER, id=cluster.id)) == []
    assert get_error_messages(send_query(console, DETACH_CLUSTER, id=cluster.id)) == [
        "could not find resource"
    ]


def test_rotated_deploy_token_can_ping_but_cannot_detach_the_cluster(console):
    cluster = create_cluster(console)
    agent_authorization = f"Token {cluster.deploy_token}"
    console.rotate_tokens()
    assert (
        get_error_messages(send_query(console, PING_CLUSTER, agent_authorization, "/ext/gql")) == []
    )
    cluster_data = send_query(console, GET_CLUSTER).json()["data"]["cluster"]
    assert cluster_data["healthy"]
    assert cluster_data["deployToken"] not in agent_authorization
    cluster.record_ping(seconds_ago=21 * 60)
    cluster_data = send_query(console, GET_CLUSTER).json()["data"]["cluster"]
    assert (cluster_data["installed"], cluster_data["healthy"]) == (True, False)
    assert get_error_messages(send_query(console, DETACH_CLUSTER, path="/ext/gql", id=cluster.id))
    assert get_error_messages(
        send_query(console, DETACH_CLUSTER, agent_authorization, id=cluster.id)
    )
    assert console.clusters == [cluster]


def test_legacy_schema_rejects_the_whole_query_for_an_unknown_field(console):
    query = "{ deploymentSettings { agentVsn agentHelmValuesTemplateable } }"
    assert send_query(console, query).json()["data"]["deploymentSettings"]["agentVsn"] == "v0.6.59"
    console.settings.uses_legacy_schema = True
    assert send_query(console, query).json().keys() == {"errors"}


def test_missing_agent_chart_returns_html_with_status_200(console):
    url = f"{console.url}/ext/v1/agent/chart"
    assert urllib3.request("GET", url).data == b"chart"
    console.settings.serves_chart = False
    page = urllib3.request("GET", url)
    assert (page.status, page.data[:9]) == (200, b"<!doctype")


def test_injected_faults_use_the_error_formats_of_console(console):
    console.faults.inject_fault("throttle")
    response = send_query(console, GET_CLUSTER)
    assert (response.status, response.headers["Retry-After"]) == (429, "1")
    console.faults.inject_fault("error", operation="createCluster", message="no licence")
    assert get_error_messages(send_query(console, CREATE_CLUSTER, attributes={"name": "prod"})) == [
        "no licence"
    ]
    assert console.clusters == []
    console.faults.inject_fault("server_error", is_write=True, after_call=True)
    assert send_query(console, CREATE_CLUSTER, attributes={"name": "prod"}).status == 502
    bad_token_fault = console.faults.inject_fault("bad_token", times=None)
    assert (
        get_error_messages(send_query(console, GET_CLUSTER))
        == get_error_messages(send_query(console, GET_CLUSTER))
        == ["unauthenticated"]
    )
    bad_token_fault.clear_fault()
    assert get_error_messages(send_query(console, GET_CLUSTER)) == []
